//! Shrinks a failing trace to the few calls that still fail in the same way.
//!
//! It first tries the slices that the failing call or submit depends on, and then delta debugging. Each candidate
//! is written as a trace and tried in a child process.

pub mod bundle;
mod graph;
mod search;
mod subset;
mod trial;

use crate::Replayer;

use graph::{Graph, Unit};
use search::Search;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};
use trial::Signature;
use vktape_format::read::Ending;
use vktape_format::schema::Definition;
use vktape_format::{Reader, TraceError, crash};

/// A candidate that takes this much longer than twice the original has hung.
const PATIENCE_SECONDS: u64 = 5;

#[derive(Debug, thiserror::Error)]
pub enum ReduceError {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("its program is still running")]
    Growing,
    #[error("the output would replace it; give another name")]
    SameFile,
    #[error("it replays without failing, so there is nothing to reduce; --test gives another test of failure")]
    DoesNotFail,
    #[error("it cannot be replayed: {0}")]
    CannotReplay(String),
    #[error("the test exits with {0} for this trace and for an empty one, so it tells nothing")]
    BlindTest(i32),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, TraceError),
    #[error("cannot write a temporary file: {0}")]
    Scratch(io::Error),
    #[error("cannot start a child process: {0}")]
    Child(io::Error),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub replayer: Replayer,
    /// How long a call may take before it counts as hung, in seconds.
    pub watchdog: Option<u64>,
    /// A shell command. A candidate fails if this gives it the exit status that it gives the original.
    pub test: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Reduction {
    pub calls_before: u64,
    pub calls_after: u64,
    pub trials: u64,
    /// The failure that was kept, in words.
    pub failure: String,
    pub driver: Option<String>,
    /// Why candidates were not checked for new validation errors, if they were not.
    pub unvalidated: Option<String>,
}

/// The trace that is being reduced, and the place for its candidates.
struct Source<'a> {
    path: &'a Path,
    definitions: Vec<Definition>,
    scratch: tempfile::TempDir,
}

impl Source<'_> {
    fn candidate(&self, units: &[Unit]) -> Result<PathBuf, ReduceError> {
        let path = self.scratch.path().join("candidate.vktape");
        let _ = fs::remove_file(&path);
        subset::write(Reader::open(self.path)?, &self.definitions, units, &path).map_err(ReduceError::Scratch)?;
        Ok(path)
    }
}

enum Failure<'a> {
    Replay(Signature),
    Test(&'a str, i32),
}

/// What a candidate must do to be accepted.
struct Standard<'a> {
    replayer: &'a Replayer,
    failure: Failure<'a>,
    watchdog: Option<String>,
    /// The original's validation errors, or why they are not known.
    errors: Result<Vec<String>, String>,
    /// What the replay of the original said, unless the user has a test.
    report: crate::Report,
}

impl<'a> Standard<'a> {
    fn of(source: &Source, whole: &[Unit], options: &'a Options) -> Result<Self, ReduceError> {
        let (replayer, mut watchdog) = (&options.replayer, options.watchdog.map(|seconds| seconds.to_string()));
        let (original, started, mut report) = (source.candidate(whole)?, Instant::now(), crate::Report::default());
        let failure = if let Some(line) = &options.test {
            Failure::Test(line, trial::run_test(line, &original)?)
        } else {
            report = replayer.run(&original, &flags(&["--no-narrow"], &watchdog))?;
            Failure::Replay(Signature::of(&report).ok_or_else(|| match report.outcome {
                crate::Outcome::Ok => ReduceError::DoesNotFail,
                _ => ReduceError::CannotReplay(report.message.clone()),
            })?)
        };
        let errors = replayer.validate(&original, &flags(&[], &watchdog))?;
        if report.outcome != crate::Outcome::Hang {
            watchdog.get_or_insert((2 * started.elapsed().as_secs() + PATIENCE_SECONDS).to_string());
        }
        match failure {
            Failure::Test(line, status) if trial::run_test(line, &source.candidate(&[])?)? == status => {
                Err(ReduceError::BlindTest(status))
            }
            _ => Ok(Self { replayer, failure, watchdog, errors, report }),
        }
    }

    fn is_met_by(&self, trace: &Path) -> Result<bool, ReduceError> {
        let fails = match &self.failure {
            Failure::Test(line, status) => trial::run_test(line, trace)? == *status,
            Failure::Replay(signature) => {
                let report = self.replayer.run(trace, &flags(&["--no-narrow"], &self.watchdog))?;
                Signature::of(&report).as_ref() == Some(signature)
            }
        };
        // The layer can change how a trace fails, so it has a run of its own.
        let (true, Ok(known)) = (fails, &self.errors) else { return Ok(fails) };
        let errors = self.replayer.validate(trace, &flags(&[], &self.watchdog))?;
        Ok(errors.is_ok_and(|errors| errors.iter().all(|error| known.contains(error))))
    }
}

fn flags<'a>(given: &[&'a str], watchdog: &'a Option<String>) -> Vec<&'a str> {
    given.iter().copied().chain(watchdog.iter().flat_map(|seconds| ["--watchdog", seconds])).collect()
}

/// Writes the reduced trace to `out`, which has the best so far all along. `progress` hears how many steps are done,
/// and of how many.
pub fn reduce(
    file: &Path,
    out: &Path,
    options: &Options,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Reduction, ReduceError> {
    let mut reader = Reader::open(file)?;
    let identity = |path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    if identity(file) == identity(out) {
        return Err(ReduceError::SameFile);
    }
    if reader.ending() == Ending::Running {
        return Err(ReduceError::Growing);
    }
    let graph = Graph::read(&mut reader);
    let scratch = tempfile::TempDir::with_prefix("vktape-reduce-").map_err(ReduceError::Scratch)?;
    let source = Source { path: file, definitions: reader.schema().definitions(), scratch };
    let whole: Vec<Unit> = (0..graph.units()).collect();
    let standard = Standard::of(&source, &whole, options)?;
    publish(&source.candidate(&whole)?, out)?;

    let mut trials = 0;
    let mut fails = |units: &[Unit]| {
        let candidate = source.candidate(units)?;
        trials += 1;
        if standard.is_met_by(&candidate)? { publish(&candidate, out).map(|()| true) } else { Ok(false) }
    };
    let mut search = Search::new(&graph, &mut fails);
    let roots: Vec<_> = suspects(file, &standard.report)?.into_iter().filter_map(|call| graph.unit_of(call)).collect();
    let slices = [graph.closure(roots.first().copied(), false), graph.closure(roots, true)];
    for slice in slices {
        if search.attempt(slice)? {
            break;
        }
    }
    search.minimise(progress)?;
    let calls_after = graph.calls_in(&search.best);
    let failure = match standard.failure {
        Failure::Replay(signature) => signature.to_string(),
        Failure::Test(_, status) => format!("status {status} from the test"),
    };
    let (driver, unvalidated) = (standard.report.driver, standard.errors.err());
    Ok(Reduction { calls_before: graph.calls_in(&whole), calls_after, trials, failure, driver, unvalidated })
}

/// The ids of the calls that the failure most likely comes from, the likeliest first.
fn suspects(file: &Path, replayed: &crate::Report) -> Result<Vec<u64>, TraceError> {
    let captured = crash::Report::of(|| Reader::open(file), &mut |_, _| {})?;
    let submits = captured.in_flight.iter().map(|submit| submit.call.id);
    Ok(replayed.call.iter().map(|call| call.id).chain(captured.suspects).chain(submits).collect())
}

/// Replaces `out` in one step, with a copy that only its owner can read.
fn publish(trace: &Path, out: &Path) -> Result<(), ReduceError> {
    let copy = || {
        if fs::metadata(out).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let out = fs::canonicalize(out).or_else(|_| std::path::absolute(out))?;
        let folder = out.parent().unwrap_or(&out);
        // This fails in the system's words alone, where the temporary file's error would add its name.
        fs::metadata(folder)?;
        let mut copy = tempfile::NamedTempFile::with_prefix_in(".vktape-", folder)?;
        io::copy(&mut fs::File::open(trace)?, &mut copy)?;
        copy.persist(&out).map(drop).map_err(|refusal| refusal.error)
    };
    copy().map_err(|error| ReduceError::Output(out.into(), error.into()))
}
