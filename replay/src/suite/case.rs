//! Replays one trace, and holds it against what is expected of it.

use super::expectations::{Checksums, Entry, Expectations, Reference};
use super::{Settings, Status};
use crate::pictures::Texels;
use crate::probe::{Child, Request, Shot};
use crate::report::{Outcome, Report, Result, Stop};
use crate::rgb::Rgb;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use vktape_format::ranges::Ranges;
use xxhash_rust::xxh3::xxh3_64;

const DEFAULT_PICTURES: &str = "references";
/// How many frames of one trace get pictures of their differences.
const MOST_PICTURES: usize = 5;

pub struct Case {
    /// As the user would name it.
    pub path: PathBuf,
    /// As its expectations name it.
    pub name: String,
    pub(super) expectations: Arc<Expectations>,
    pub status: Status,
    pub message: String,
    pub driver: Option<String>,
    /// The pictures that show its failure.
    pub files: Vec<PathBuf>,
    pub time: Duration,
    pub(super) reference: Option<Reference>,
}

fn shots_in(folder: &Path) -> BTreeSet<Shot> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| Shot::of_file(file.file_name().to_str()?)).collect()
}

fn count(number: usize) -> String {
    format!("{number} frame{}", if number == 1 { "" } else { "s" })
}

impl Case {
    pub(super) fn new(path: PathBuf, name: String, expectations: Arc<Expectations>) -> Self {
        let (message, driver, files, time, reference) = Default::default();
        Self { path, name, expectations, status: Status::Unexpected, message, driver, files, time, reference }
    }

    pub(super) fn run(&mut self, settings: &Settings) {
        let start = Instant::now();
        (self.status, self.message) =
            self.judge(settings).unwrap_or_else(|stop| (Status::Failed(stop.0.outcome), stop.0.message));
        self.time = start.elapsed();
    }

    /// Gives the report if the replay comes through.
    fn replay(
        &mut self,
        settings: &Settings,
        entry: &Entry,
        request: Request,
        mut each: impl FnMut(Shot, Texels) -> Result<()>,
    ) -> Result<Report> {
        let mut replayer = settings.replayer.clone();
        replayer.arguments.push("--watchdog=0".into());
        replayer.arguments.extend((entry.verify == Some(true)).then(|| "--verify".into()));
        let mut child = Child::start(&replayer, &self.path, &request, Some(entry.timeout.unwrap_or(settings.timeout)))?;
        let mut hear = || {
            while let Some((shot, texels)) = child.next_frame()? {
                each(shot, texels)?;
            }
            Ok(())
        };
        let heard: Result<()> = hear();
        self.driver = child.report.driver.clone().or(self.driver.take());
        heard.map(|()| child.report.clone())
    }

    /// The trace's own folder under `root`.
    fn folder_in(&self, root: &Path) -> PathBuf {
        root.join(self.name.strip_suffix(".vktape").unwrap_or(&self.name))
    }

    fn judge(&mut self, settings: &Settings) -> Result<(Status, String)> {
        let mut entry = self.expectations.of(&self.name, None);
        if self.expectations.depends_on_driver(&self.name) {
            // Whatever fails here will fail again.
            let _ = self.replay(settings, &entry, Request::Driver, |_, _| Ok(()));
            entry = self.expectations.of(&self.name, self.driver.as_deref());
        }
        if let Some(reason) = entry.skip {
            return Ok((Status::Skipped, reason));
        }
        if let Some(expected) = entry.outcome.filter(|&outcome| outcome != Outcome::Ok) {
            let word = Status::Failed(expected).word();
            return match self.replay(settings, &entry, Request::Frames(Vec::new()), |_, _| Ok(())) {
                Ok(_) => Ok((Status::Recovered, format!("it replays, but {word:?} is the expected outcome"))),
                Err(stop) if stop.0.outcome == expected => Ok((Status::Known, format!("{word}: {}", stop.0.message))),
                Err(stop) => Err(stop),
            };
        }
        let verdict = self.check(settings, &entry)?;
        let is_outdated = matches!(verdict.0, Status::Unexpected | Status::Failed(Outcome::Differs));
        if settings.update && is_outdated { self.record(settings, entry) } else { Ok(verdict) }
    }

    fn check(&mut self, settings: &Settings, entry: &Entry) -> Result<(Status, String)> {
        let pictures = entry.pictures.as_ref().map(|root| self.folder_in(&self.expectations.folder().join(root)));
        let mut due = pictures.as_deref().map(shots_in).unwrap_or_default();
        due.extend(entry.checksums.iter().flat_map(Checksums::keys));
        let frames = match &entry.frames {
            _ if due.is_empty() => Ranges::default(),
            Some(frames) => frames.clone(),
            None if pictures.is_some() => Ranges(vec![1..=u64::MAX]),
            None => Ranges(due.iter().map(|shot| shot.0..=shot.0).collect()),
        };
        let (is_bare, is_verified) = (due.is_empty(), entry.verify == Some(true));
        due.retain(|shot| frames.contains(shot.0));
        let results = self.folder_in(&settings.results);
        for old in fs::read_dir(&results).into_iter().flatten().flatten() {
            let name = old.file_name().to_string_lossy().replace("-difference.", ".").replace("-expected.", ".");
            let _ = Shot::of_file(&name).map(|_| fs::remove_file(old.path()));
        }
        let (mut compared, mut wrong, mut files) = (0, Vec::new(), Vec::new());
        let replayed = self.replay(settings, entry, Request::Frames(frames.0), |shot, texels| {
            compared += 1;
            let mut shown = Vec::new();
            let how = match (&entry.checksums, &pictures) {
                _ if !due.remove(&shot) => "has no reference".into(),
                (Some(sums), _) if sums[&shot] == xxh3_64(&texels.bytes) => return Ok(()),
                (None, Some(folder)) => {
                    let expected = Rgb::read(&folder.join(shot.file_name()))?;
                    let (tolerance, outliers) = (entry.tolerance.unwrap_or(0), entry.outliers.unwrap_or(0));
                    let Some(mismatch) = expected.mismatch(&texels.to_rgb()?, tolerance, outliers) else {
                        return Ok(());
                    };
                    shown.extend([("-expected", expected), ("-difference", mismatch.picture)]);
                    format!("differs: {}", mismatch.text)
                }
                _ => "has another checksum".into(),
            };
            if wrong.len() < MOST_PICTURES && !settings.update {
                for (part, picture) in texels.to_rgb().ok().map(|own| ("", own)).into_iter().chain(shown) {
                    picture.write(files.push_mut(results.join(format!("frame-{shot}{part}.png"))))?;
                }
            }
            wrong.push((shot, how));
            Ok(())
        });
        self.files = files;
        replayed?;
        wrong.extend(due.into_iter().map(|shot| (shot, "has a reference, but no picture in the replay".into())));
        Ok(match wrong.iter().min() {
            Some((shot, how)) if wrong.len() == 1 => (Status::Failed(Outcome::Differs), format!("frame {shot} {how}")),
            Some((shot, how)) => {
                (Status::Failed(Outcome::Differs), format!("frame {shot} {how}; {} wrong in all", count(wrong.len())))
            }
            None if is_bare && is_verified => (Status::Passed, "verified against the capture".into()),
            None if is_bare && entry.outcome.is_some() && pictures.is_none() => (Status::Passed, "it replays".into()),
            None if compared == 0 => {
                (Status::Unexpected, "it replays, but nothing says what it should give; --update records that".into())
            }
            None => (Status::Passed, count(compared)),
        })
    }

    /// The old pictures stay unless the replay comes through.
    fn record(&mut self, settings: &Settings, mut entry: Entry) -> Result<(Status, String)> {
        let is_tolerant = entry.checksums.is_none() && (entry.tolerance > Some(0) || entry.outliers > Some(0));
        let root = entry.pictures.clone().or(is_tolerant.then(|| DEFAULT_PICTURES.into()));
        let listed = entry.checksums.as_ref().map(|all| Ranges(all.keys().map(|shot| shot.0..=shot.0).collect()));
        let frames = entry.frames.clone().or(listed).unwrap_or(Ranges(vec![1..=u64::MAX]));
        let home = self.expectations.folder().to_owned();
        let new = tempfile::TempDir::with_prefix_in(".vktape-", &home).map_err(Stop::cannot("write in", &home))?;
        let mut sums = Checksums::new();
        self.replay(settings, &entry, Request::Frames(frames.0), |shot, texels| {
            sums.insert(shot, xxh3_64(&texels.bytes));
            root.as_ref().map_or(Ok(()), |_| texels.to_rgb()?.write(&new.path().join(shot.file_name())))
        })?;
        if sums.is_empty() {
            entry.verify = Some(true);
            if self.replay(settings, &entry, Request::Frames(Vec::new()), |_, _| Ok(()))?.checked.readbacks == 0 {
                return Ok((
                    Status::Unexpected,
                    "it has no pictures, and no checksums of its own; capture it with --checksums".into(),
                ));
            }
            self.reference = Some(Reference::Verify);
            return Ok((Status::Updated, "it has no pictures, so it will be verified against the capture".into()));
        }
        let message = count(sums.len());
        let Some(folder) = root.map(|root| self.folder_in(&home.join(root))) else {
            self.reference = Some(Reference::Checksums(sums));
            return Ok((Status::Updated, format!("checksums of {message}")));
        };
        let replace = || {
            fs::create_dir_all(&folder)?;
            let copy = |name: String| fs::copy(new.path().join(&name), folder.join(&name)).map(drop);
            sums.keys().try_for_each(|shot| copy(shot.file_name()))?;
            let is_stale =
                |shot: &Shot| !sums.contains_key(shot) && entry.frames.as_ref().is_none_or(|own| own.contains(shot.0));
            shots_in(&folder)
                .into_iter()
                .filter(is_stale)
                .try_for_each(|shot| fs::remove_file(folder.join(shot.file_name())))
        };
        replace().map_err(Stop::cannot("write in", &folder))?;
        self.reference = entry.pictures.is_none().then_some(Reference::Pictures(DEFAULT_PICTURES));
        Ok((Status::Updated, format!("pictures of {message}")))
    }
}
