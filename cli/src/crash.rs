//! `vktape crash`.

use crate::message::{print, print_with, say};
use crate::progress::Progress;
use crate::reduce::{self, Trials};
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::path::{Path, PathBuf};
use vktape_format::crash::{Cause, Report};
use vktape_json::{crash, printable};
use vktape_replay::reduce::bundle::{self, Bundle};
use vktape_replay::reduce::{Options, ReduceError};

#[derive(clap::Args)]
#[command(mut_group("Trials", |group| group.requires("bundle")))]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Make the attachment for a driver bug, as a new folder or .tar.gz: the reduced trace and what is known of it
    #[arg(long, value_name = "OUT", conflicts_with = "json")]
    bundle: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Options of --bundle")]
    trials: Trials,
}

fn read(file: &Path) -> Result<Report, Failure> {
    Report::of(|| open_trace(file), &mut Progress::new("Reading").into_fn())
}

pub fn run(arguments: Arguments) -> Outcome {
    let report = read(&arguments.file)?;
    match arguments.bundle {
        Some(out) => {
            let outcome = write_bundle(&arguments.file, &report, &arguments.trials.into_options()?, &out);
            outcome.map(|()| SUCCESS).map_err(|error| reduce::failure(&arguments.file, error))
        }
        None if arguments.json => print_with(|out| crash::json(&report, out)),
        None => print(crash::text(&report)),
    }
}

fn write_bundle(file: &Path, report: &Report, options: &Options, out: &Path) -> Result<(), ReduceError> {
    bundle::check_name(out)?;
    let bundle = Bundle::gather(file, options, &mut Progress::new("Reducing").into_fn())?;
    let account: String = bundle.account().iter().map(|line| printable(line) + "\n").collect();
    let mut json = Vec::new();
    crash::json(report, &mut json).map_err(ReduceError::Scratch)?;
    bundle.write(
        &[("README.txt", account.into()), ("report.txt", crash::text(report).into()), ("report.json", json)],
        out,
    )?;
    match &bundle.reduction {
        Ok(reduction) => reduce::tell(reduction),
        Err(why) => {
            bundle.replay.driver.iter().for_each(|driver| say(format!("replayed on {driver}")));
            say(format!("the bundle has the whole trace, since {why}"));
        }
    }
    say(format!("wrote {}; its trace holds some of the program's shaders and data", out.display()));
    Ok(())
}

/// Says in a few lines how a program has just died, unless its trace shows nothing of the kind.
pub fn say_short_report(file: &Path) {
    match read(file) {
        Ok(report) if matches!(report.cause, Cause::None | Cause::Unknown) => {}
        Ok(report) => {
            crash::short(&report).into_iter().for_each(say);
            say(format!("for the whole report: vktape crash {}", file.display()));
        }
        Err(failure) => say(failure.text),
    }
}
