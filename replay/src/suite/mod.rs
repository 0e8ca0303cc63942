//! Traces as regression tests: finds them and their `expectations`, and runs each `case` in a child process.

mod case;
mod expectations;
mod junit;

pub use case::Case;
pub use junit::junit;

use crate::Replayer;
use crate::report::{Failed, Outcome, Result, Stop};
use expectations::{Expectations, FILE_NAME};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

pub struct Settings {
    pub replayer: Replayer,
    /// For a trace whose expectations give none.
    pub timeout: Duration,
    pub jobs: usize,
    /// The folder for pictures of differences.
    pub results: PathBuf,
    pub update: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Updated,
    Skipped,
    /// It fails in the expected way.
    Known,
    /// It was expected to fail, and does not.
    Recovered,
    /// Nothing is expected of it.
    Unexpected,
    Failed(Outcome),
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed | Self::Failed(Outcome::Ok) => "pass",
            Self::Updated => "updated",
            Self::Skipped => "skip",
            Self::Known => "known",
            Self::Recovered => "unexpected-pass",
            Self::Unexpected => "no-expectation",
            Self::Failed(Outcome::Differs) => "differs",
            Self::Failed(Outcome::Bad) => "bad",
            Self::Failed(Outcome::Crash) => "crash",
            Self::Failed(Outcome::Hang) => "hang",
            Self::Failed(Outcome::DeviceLost) => "device-lost",
            Self::Failed(Outcome::Unsupported) => "unsupported",
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Recovered | Self::Unexpected | Self::Failed(_))
    }
}

/// 0 if none has failed, and 125 if all that did are beyond this device.
pub fn exit_status(cases: &[Case]) -> u8 {
    let failures: Vec<_> = cases.iter().map(|case| case.status).filter(|status| status.is_failure()).collect();
    let is_unsupported = failures.iter().all(|&status| status == Status::Failed(Outcome::Unsupported));
    let worst = if is_unsupported { Outcome::Unsupported } else { Outcome::Differs };
    if failures.is_empty() { 0 } else { worst.exit_status() }
}

/// Links to folders are not followed.
fn traces_under(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.file_type()?.is_dir() {
            traces_under(&file.path(), found)?;
        } else if file.path().extension().is_some_and(|ending| ending == "vktape") {
            found.push(file.path());
        }
    }
    Ok(())
}

/// Only its folder is resolved, since a trace may be a link into a store of large files.
fn resolved(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path).map_err(Stop::cannot("read", path))?;
    let folder = fs::canonicalize(whole.parent().unwrap_or(&whole)).map_err(Stop::cannot("read", path))?;
    Ok(folder.join(whole.file_name().unwrap_or_default()))
}

/// The traces at and under these paths, by name. Unless a file is `chosen`, each has the expectations nearest above it.
/// A trace that they name under one of the paths is a case even if it is gone.
pub fn find(paths: &[PathBuf], chosen: Option<&Path>) -> std::result::Result<Vec<Case>, Failed> {
    let (mut files, mut cases) = (BTreeMap::<PathBuf, Arc<Expectations>>::new(), BTreeMap::new());
    for path in paths {
        let is_folder = fs::metadata(path).map_err(Stop::cannot("read", path))?.is_dir();
        let whole =
            if is_folder { fs::canonicalize(path).map_err(Stop::cannot("read", path))? } else { resolved(path)? };
        let mut traces = Vec::from_iter((!is_folder).then(|| whole.clone()));
        if is_folder {
            traces_under(&whole, &mut traces).map_err(Stop::cannot("read", path))?;
        }
        let base = if is_folder { &whole } else { whole.parent().unwrap_or(&whole) };
        let mut file_for = |trace: &Path| {
            let nearest = || trace.ancestors().map(|folder| folder.join(FILE_NAME)).find(|file| file.is_file());
            let file = chosen.map(resolved).transpose()?.or_else(nearest).unwrap_or_else(|| base.join(FILE_NAME));
            if !files.contains_key(&file) {
                files.insert(file.clone(), Expectations::read(&file)?.into());
            }
            Ok::<_, Stop>(files[&file].clone())
        };
        let used: Vec<_> = traces.iter().chain([&whole]).map(|trace| file_for(trace)).collect::<Result<_>>()?;
        let distinct: BTreeMap<_, _> = used.iter().map(|file| (&file.path, file)).collect();
        let named = distinct.values().flat_map(|file| file.traces().map(|name| file.folder().join(name)));
        traces.extend(named.filter(|trace| trace.starts_with(&whole)));
        for trace in traces {
            let file = file_for(&trace)?;
            let name = trace.strip_prefix(file.folder()).or(trace.strip_prefix(base)).unwrap_or(&trace);
            let shown =
                trace.strip_prefix(&whole).ok().filter(|_| is_folder).map_or(path.clone(), |rest| path.join(rest));
            let name = name.to_string_lossy().into_owned();
            cases.insert(trace, Case::new(shown, name, file));
        }
    }
    if cases.is_empty() {
        return Err(Stop::bad("there are no .vktape files to test").into());
    }
    Ok(cases.into_values().collect())
}

/// Keeps every `count`th case, from the one with this number, which counts from 1.
pub fn shard(cases: Vec<Case>, number: usize, count: usize) -> Vec<Case> {
    cases.into_iter().skip(number - 1).step_by(count).collect()
}

/// Shows each case to `tell` as it ends.
pub fn run(cases: &mut [Case], settings: &Settings, tell: &(dyn Fn(&Case) + Sync)) {
    let (jobs, waiting) = (settings.jobs.min(cases.len()), Mutex::new(cases.iter_mut()));
    let next = || waiting.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some(case) = next() {
                    case.run(settings);
                    tell(case);
                }
            });
        }
    });
}

/// Puts what the cases have recorded in their files, and lists those. Each is read again, for the sake of other shards.
pub fn save_references(cases: &[Case]) -> std::result::Result<Vec<PathBuf>, Failed> {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for (case, reference) in cases.iter().filter_map(|case| Some((case, case.reference.as_ref()?))) {
        let driver = case.driver.as_deref().unwrap_or_default();
        by_file.entry(&case.expectations.path).or_default().push((&*case.name, driver, reference));
    }
    for (&path, references) in &by_file {
        let real = fs::canonicalize(path).unwrap_or(path.clone());
        let folder = real.parent().unwrap_or(&real);
        let lock = fs::File::open(folder).map_err(Stop::cannot("read", folder))?;
        // Some network file systems have no locks.
        let _ = lock.lock();
        let text = Expectations::read(path)?.updated(references.iter().copied())?;
        let new = real.with_extension("toml.new");
        let keep_mode = || fs::metadata(&real).map_or(Ok(()), |old| fs::set_permissions(&new, old.permissions()));
        let written = fs::write(&new, text).and_then(|()| keep_mode()).and_then(|()| fs::rename(&new, &real));
        written.map_err(Stop::cannot("write", path))?;
    }
    Ok(by_file.into_keys().cloned().collect())
}
