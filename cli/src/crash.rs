//! `vktape crash`.

use crate::message::{print, print_with, say};
use crate::progress::Progress;
use crate::status::{Failure, Outcome, open_trace};
use std::path::{Path, PathBuf};
use vktape_format::crash::{Cause, Report};
use vktape_json::crash;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn read(file: &Path) -> Result<Report, Failure> {
    Report::of(|| open_trace(file), &mut Progress::new("Reading").into_fn())
}

pub fn run(arguments: Arguments) -> Outcome {
    let report = read(&arguments.file)?;
    if arguments.json { print_with(|out| crash::json(&report, out)) } else { print(crash::text(&report)) }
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
