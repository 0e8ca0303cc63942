//! `vktape extract`.

use crate::message::say;
use crate::progress::Progress;
use crate::status::{Outcome, SUCCESS, open_trace};
use std::path::PathBuf;
use vktape_json::words::count;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// The folder for the SPIR-V files and their index
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(Arguments { file, output }: Arguments) -> Outcome {
    let mut reader = open_trace(&file)?;
    let extracted = vktape_replay::shaders::extract(&mut reader, &output, &mut Progress::new("Extracting").into_fn())?;
    extracted.edited.iter().for_each(|path| say(format_args!("kept {}, which has been edited", path.display())));
    say(format_args!("{} has {}", output.display(), count(extracted.shaders as u64, "shader")));
    Ok(SUCCESS)
}
