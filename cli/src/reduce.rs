//! `vktape reduce`.

use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS};
use std::path::{Path, PathBuf};
use vktape_json::words::count;
use vktape_replay::reduce::{Options, ReduceError, Reduction, reduce};

#[derive(clap::Args)]
pub struct Arguments {
    /// The failing trace
    file: PathBuf,
    /// The reduced trace. It holds the best so far, so the search can be stopped at any time
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    trials: Trials,
}

/// How candidates are tried.
#[derive(clap::Args)]
pub struct Trials {
    /// Keep the exit status of this shell command, which gets the trace as {} or as its last argument
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,
    /// Replay on the driver with this manifest
    #[arg(long, value_name = "ICD.json")]
    driver: Option<PathBuf>,
    /// Replay on the physical device with this index
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// Replay on this many threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=65535))]
    threads: Option<u32>,
    /// Count a call that takes this long as a hang
    #[arg(long, value_name = "SECONDS")]
    watchdog: Option<u64>,
}

impl Trials {
    pub fn into_options(self) -> Result<Options, Failure> {
        let mut replayer = crate::replay::replayer(self.driver.as_deref(), self.gpu)?;
        replayer.arguments.extend(self.threads.map(|threads| format!("--threads={threads}").into()));
        Ok(Options { replayer, watchdog: self.watchdog, test: self.test })
    }
}

pub fn run(Arguments { file, output, trials }: Arguments) -> Outcome {
    let reduction = reduce(&file, &output, &trials.into_options()?, &mut Progress::new("Reducing").into_fn());
    tell(&reduction.map_err(|error| failure(&file, error))?);
    say(format!("wrote {}", output.display()));
    Ok(SUCCESS)
}

pub fn tell(Reduction { calls_before, calls_after, trials, failure, driver, unvalidated }: &Reduction) {
    driver.iter().for_each(|driver| say(format!("replayed on {driver}")));
    unvalidated.iter().for_each(|why| say(format!("new validation errors were not checked for: {why}")));
    let (before, trials) = (count(*calls_before, "call"), count(*trials, "trial"));
    say(format!("reduced {before} to {calls_after} in {trials}, keeping {failure}"));
}

pub fn failure(file: &Path, error: ReduceError) -> Failure {
    match error {
        ReduceError::Output(..) | ReduceError::Scratch(_) | ReduceError::Child(_) => Failure::new(error),
        _ => Failure::at(file, error),
    }
}
