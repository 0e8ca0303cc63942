//! `vktape dump`.

use crate::message::write_failed;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use vktape_format::filter::{self, Filter, Selection};
use vktape_format::ranges::Ranges;
use vktape_json::draws::draws as list_draws;
use vktape_json::dump::{self, DumpError};
use vktape_json::perfetto;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A line a call, with long arrays cut short
    Text,
    /// A JSON object a packet, with every value
    Jsonl,
    /// A timeline for ui.perfetto.dev, with flows for the links
    Perfetto,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Only these frames, such as 3 or 10-20
    #[arg(long, value_name = "RANGES")]
    frames: Option<Ranges>,
    /// Only these threads, by their numbers in the trace
    #[arg(long, value_name = "T", value_delimiter = ',', value_parser = parse_thread)]
    thread: Vec<u32>,
    /// Only commands that match, such as 'vkCmdDraw*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    call: Vec<String>,
    /// Only what makes, names or writes to these objects, such as 12 or VkBuffer#12
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = filter::parse_object)]
    object: Vec<u64>,
    /// List each draw, dispatch and ray trace as it is executed, instead of the calls
    #[arg(long)]
    draws: bool,
}

fn parse_thread(text: &str) -> Result<u32, &'static str> {
    text.strip_prefix('t').unwrap_or(text).parse().map_err(|_| "expected a thread such as 2 or t2")
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { file, format, frames, thread, call, object, draws } = arguments;
    let mut reader = open_trace(&file)?;
    let filter = Filter { frames: frames.clone(), threads: thread, calls: call, objects: object };
    let selection = Selection::new(filter, || open_trace(&file), &mut Progress::new("Searching").into_fn())?;
    // The standard library's handle would search every write for its last newline.
    let mut out = match io::stdout().as_fd().try_clone_to_owned() {
        Ok(descriptor) => File::from(descriptor),
        Err(error) => return write_failed(error),
    };
    let outcome = {
        let mut progress = progress_beside(&out).into_fn();
        match (format, draws) {
            (Format::Perfetto, true) => {
                return Err(Failure::new("--draws is a list, in text or jsonl; a timeline has no place for it"));
            }
            (Format::Perfetto, _) if io::IsTerminal::is_terminal(&out) => {
                return Err(Failure::new("a Perfetto trace is not text; send it to a file, as with > out.pftrace"));
            }
            (Format::Perfetto, _) => {
                perfetto::dump(&mut reader, open_trace(&file)?, selection, &mut out, &mut progress)
            }
            (_, true) => list_draws(&mut reader, selection, matches!(format, Format::Jsonl), &mut out, &mut progress),
            (Format::Text, _) => dump::dump(&mut reader, selection, dump::Format::Text, &mut out, &mut progress),
            (Format::Jsonl, _) => dump::dump(&mut reader, selection, dump::Format::JsonLines, &mut out, &mut progress),
        }
    };
    match outcome {
        Ok(()) => match frames.and_then(|frames| dump::lack(&reader, &frames)) {
            Some(lack) => Err(Failure::at(&file, lack)),
            None => Ok(SUCCESS),
        },
        Err(DumpError::Damaged(damage)) => Err(Failure::at(&file, damage)),
        Err(DumpError::Write(error)) => write_failed(error),
    }
}

/// A terminal, or a pager at the end of a pipe, shares the screen with the bar.
fn progress_beside(out: &File) -> Progress {
    let is_piped = out.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo());
    if is_piped || io::IsTerminal::is_terminal(out) { Progress::hidden() } else { Progress::new("Writing") }
}
