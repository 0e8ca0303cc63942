//! Replays a trace on two drivers side by side: to the first frame that differs, the first pass, and the first command.

use super::content::{Content, Grid};
use super::{Child, Observation, Request, Shot, dump};
use crate::Replayer;
use crate::report::{Failed, Result, Stop};
use crate::rgb::write_file;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use vktape_format::ranges::Ranges;
use vktape_format::recording::Run;
use vktape_format::state::inspect::{Place, Question};

const SIDES: [&str; 2] = ["a", "b"];
/// In commands.
const SHORT_PASS: usize = 64;

/// One trace, and one driver or two.
pub struct Duel<'a> {
    pub trace: &'a Path,
    pub replayers: Vec<Replayer>,
    pub frames: Ranges,
    /// How far a channel may be off, in 255, and how many texels may be further off.
    pub tolerance: u8,
    pub outliers: u64,
    /// For the pictures.
    pub folder: &'a Path,
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    /// By side.
    pub drivers: BTreeMap<usize, String>,
    pub pictures_compared: u64,
    /// The first picture that differs, and how.
    pub frame: Option<(Shot, String)>,
    pub culprit: Option<Culprit>,
    pub files: Vec<PathBuf>,
}

pub struct Culprit {
    pub run: Run,
    /// Whether the command begins a pass that differs, in which no one command could be shown to.
    pub is_whole_pass: bool,
    /// A line for each thing that it leaves differently.
    pub lines: Vec<String>,
}

type Pair = [Observation; 2];

impl Duel<'_> {
    pub(super) fn start(&self, request: Request) -> Result<Vec<Child>> {
        let end = Some(self.frames.last()).filter(|&last| last != u64::MAX && matches!(request, Request::Frames(_)));
        let start = |mut replayer: Replayer| {
            replayer.arguments.extend(end.map(|last| format!("--quit-after-frame={last}").into()));
            Child::start(&replayer, self.trace, &request, None)
        };
        self.replayers.iter().cloned().map(start).collect()
    }

    /// Hears the next answer of each child. A failure names its side.
    pub(super) fn hear<T>(&mut self, children: &mut [Child], next: fn(&mut Child) -> Result<T>) -> Result<Vec<T>> {
        let count = children.len();
        let hear = |(side, child): (usize, &mut Child)| {
            let answer = next(child);
            self.findings.drivers.extend(child.report.driver.clone().map(|driver| (side, driver)));
            answer.map_err(|stop| match count {
                1 => stop,
                _ => Stop::new(stop.0.outcome, format_args!("on {}: {}", SIDES[side].to_uppercase(), stop.0.message)),
            })
        };
        children.iter_mut().enumerate().map(hear).collect()
    }

    fn path(&mut self, name: String) -> PathBuf {
        self.findings.files.push_mut(self.folder.join(name)).clone()
    }

    /// Compares pictures up to the first that differs.
    pub fn compare_frames(&mut self) -> std::result::Result<(), Failed> {
        let mut children = self.start(Request::Frames(self.frames.0.clone()))?;
        // The images of two windows need not come in the same order from both.
        let mut waiting = [BTreeMap::new(), BTreeMap::new()];
        loop {
            let answers = self.hear(&mut children, Child::next_frame)?;
            if answers.iter().all(Option::is_none) {
                return Ok(());
            }
            waiting.iter_mut().zip(answers).for_each(|(waiting, answer)| waiting.extend(answer));
            let [of_a, of_b] = &mut waiting;
            for (shot, a) in of_a.extract_if(.., |shot, _| of_b.contains_key(shot)).collect::<Vec<_>>() {
                self.findings.pictures_compared += 1;
                let Some(b) = of_b.remove(&shot).filter(|b| b.bytes != a.bytes) else { continue };
                let (a, b) = (a.to_rgb()?, b.to_rgb()?);
                if let Some(mismatch) = a.mismatch(&b, self.tolerance, self.outliers) {
                    for (part, picture) in [("a", &a), ("b", &b), ("difference", &mismatch.picture)] {
                        picture.write(&self.path(format!("frame-{shot}-{part}.png")))?;
                    }
                    self.findings.frame = Some((shot, mismatch.text));
                    return Ok(());
                }
            }
        }
    }

    fn differing<'p>(&self, [a, b]: &'p Pair) -> impl Iterator<Item = ([&'p Content; 2], Vec<usize>)> + use<'p> {
        let (tolerance, outliers) = (self.tolerance, self.outliers);
        let all = a.contents.iter().zip(&b.contents).map(move |(a, b)| ([a, b], a.differences(b, tolerance)));
        all.filter(move |own| own.1.len() as u64 > outliers)
    }

    fn first_difference(&mut self, question: Question) -> Result<Option<Pair>> {
        let mut children = self.start(Request::Stops(question))?;
        loop {
            let answers: Vec<_> = self.hear(&mut children, Child::next_stop)?.into_iter().flatten().collect();
            let Ok(pair) = Pair::try_from(answers) else { return Ok(None) };
            if self.differing(&pair).next().is_some() {
                return Ok(Some(pair));
            }
        }
    }

    /// What an action leaves or finds, when nothing has been split before it.
    fn at(&mut self, run: Run, is_after: bool) -> Result<Option<Pair>> {
        let mut children = self.start(Request::Stops(Question::Call { run, is_after }))?;
        let mut answers = self.hear(&mut children, dump::answer)?;
        answers.iter_mut().for_each(|own| own.contents.retain(|own| own.target.is_written || !is_after));
        Ok(Pair::try_from(answers).ok().filter(|pair| self.differing(pair).next().is_some()))
    }

    /// Says too whether the pair is of a whole pass.
    fn search(&mut self, frames: RangeInclusive<u64>) -> Result<Option<(Pair, bool)>> {
        let Some(pass) = self.first_difference(Question::Passes { frames })? else { return Ok(None) };
        let (submit, mut span, mut actions) = (pass[0].submit, pass[0].span.clone(), pass[0].actions.clone());
        if span.len() == 1 {
            return Ok(Some((pass, false)));
        }
        // Each stop reads every attachment, so a long pass is first taken in runs.
        for stride in (span.len() > SHORT_PASS).then(|| span.len().isqrt()).into_iter().chain([1]) {
            match self.first_difference(Question::Steps { submit, span, stride })? {
                Some(step) if stride == 1 => return Ok(Some((step, false))),
                Some([run, _]) => (span, actions) = (run.span, run.actions),
                None => break,
            }
        }
        // The fault goes away when the pass is split, as one does that depends on what the draw before has left.
        let (mut rest, mut found) = (&actions[..], None);
        while let (earlier, [middle, later @ ..]) = rest.split_at(rest.len() / 2) {
            let pair = self.at(*middle, true)?;
            rest = if pair.is_some() { earlier } else { later };
            found = pair.or(found);
        }
        Ok(Some(found.map_or((pass, true), |step| (step, false))))
    }

    /// Finds the first command that leaves something different: in the frame that differs, or else in all frames.
    pub fn find_command(&mut self) -> std::result::Result<(), Failed> {
        let Some(frame) = self.findings.frame.as_ref().map(|own| own.0.0) else {
            let found = self.search(self.frames.first()..=self.frames.last())?;
            return Ok(found.map_or(Ok(()), |found| self.blame(found))?);
        };
        let mut found = self.search(frame..=frame)?;
        let is_inherited = match found.as_ref().map(|own| own.0[0].actions.first().copied()) {
            Some(Some(action)) => frame > 1 && self.at(action, false)?.is_some(),
            _ => frame > 1,
        };
        if is_inherited {
            found = self.search(1..=frame - 1)?.or(found);
        }
        Ok(found.map_or(Ok(()), |found| self.blame(found))?)
    }

    fn blame(&mut self, (pair, is_whole_pass): (Pair, bool)) -> Result<()> {
        let (run, mut lines) = (pair[0].run, Vec::new());
        for ([a, b], places) in self.differing(&pair) {
            let (stem, first, count) =
                (format!("call-{}-{}", run.to_string().replace(':', "."), a.stem()), places[0], places.len());
            let Some(grid) = Grid::of(&a.target) else {
                let start = if let Place::Bytes(range) = &a.target.place { range.start } else { 0 };
                let word =
                    |own: &Content| own.after[4 * first..].iter().take(4).rev().map(|it| format!("{it:02x}")).collect();
                let [in_a, in_b]: [String; 2] = [a, b].map(word);
                let (title, all, at) = (a.title(), a.after.len().div_ceil(4), start + 4 * first as u64);
                lines
                    .push(format!("{title}: {count} of {all} words, first at byte {at}: 0x{in_a} on A, 0x{in_b} on B"));
                for (side, own) in SIDES.into_iter().zip([a, b]) {
                    write_file(&self.path(format!("{stem}-{side}.bin")), &own.after)?;
                }
                continue;
            };
            let ([width, height, slices], size) = (grid.size, grid.block_bytes);
            let text = |own: &Content| grid.codec.as_ref().map(|codec| codec.text(&own.after[first * size..][..size]));
            let values = text(a).zip(text(b)).map(|(a, b)| format!(": {a} on A, {b} on B")).unwrap_or_default();
            let (title, all, x, y) = (a.title(), width * height * slices, first % width, first / width % height);
            lines.push(format!("{title}: {count} of {all} texels, first at {x},{y}{values}"));
            let [before, a, b] = [a.before(), &a.after, &b.after].map(|bytes| grid.preview(bytes));
            let difference = a.as_ref().map(|a| {
                let mut marks = vec![false; a.pixels.len()];
                places.iter().for_each(|place| marks[place % a.pixels.len()] = true);
                a.marked(|at| marks[at])
            });
            for (part, picture) in [("before", before), ("a", a), ("b", b), ("difference", difference)] {
                picture.map(|own| own.write(&self.path(format!("{stem}-{part}.png")))).transpose()?;
            }
        }
        self.findings.culprit = Some(Culprit { run, is_whole_pass, lines });
        Ok(())
    }
}
