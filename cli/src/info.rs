//! `vktape info`.

use crate::message::{print, print_with};
use crate::progress::Progress;
use crate::status::{Outcome, open_trace};
use std::path::PathBuf;
use vktape_json::info::{self, Info};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Read and check every block of a large trace too, for its statistics and instead of trusting its stored totals
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    let info = Info::read(&mut open_trace(&arguments.file)?, arguments.check, &mut Progress::new("Reading").into_fn());
    if arguments.json { print_with(|out| info::json(&info, out)) } else { print(info::text(&info)) }
}
