//! `vktape trim`.

use crate::draft::Draft;
use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::path::PathBuf;
use vktape_format::ranges::Ranges;
use vktape_json::words;
use vktape_replay::trim::{Request, TrimError, trim};
use vktape_replay::{Listener, Options, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// The frames to keep, such as 100-120,500-
    #[arg(long, value_name = "RANGES")]
    frames: Ranges,
    /// The new trace. It appears, or is replaced, only once it is whole
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Start with a snapshot even if the earlier calls take less room, so that a replay need not run them
    #[arg(long)]
    always_snapshot: bool,
    /// Replay the earlier frames on the physical device with this index [default: the one most like the captured one]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// Replay them on the driver with this manifest
    #[arg(long, value_name = "ICD.json")]
    driver: Option<PathBuf>,
}

struct Terminal;

impl Listener for Terminal {
    fn say(&self, line: &str) {
        say(line);
    }

    fn fatal(&self, report: Report) -> ! {
        say(format_args!("nothing was written, because the frames before the range do not replay: {}", report.message));
        // SAFETY: the driver's exit handlers must not run in the state that it is in.
        unsafe { libc::_exit(report.outcome.exit_status().into()) }
    }
}

pub fn run(Arguments { file, frames, output, always_snapshot, gpu, driver }: Arguments) -> Outcome {
    crate::replay::check_driver(driver.as_deref())?;
    let options = Options { headless: true, gpu, driver, ..Options::default() };
    // SAFETY: no thread has been started yet.
    unsafe { options.apply_to_environment() };
    let (before, draft) = (open_trace(&file)?.progress().1, Draft::new(&output, &file)?);
    let cannot_write = |error| Failure::cannot("write", &output, error);
    let request = Request { frames, insists_on_snapshots: always_snapshot };
    let held = trim(&file, &request, &draft.file, &options, &Terminal, &mut Progress::new("Trimming").into_fn());
    let held = held.map_err(|error| match error {
        TrimError::Write(error) => cannot_write(error),
        error => Failure::at(&file, error),
    })?;
    let size = words::bytes(draft.publish(&output).map_err(cannot_write)?);
    say(format!("wrote {} ({size}, from {}; frames {held})", output.display(), words::bytes(before)));
    Ok(SUCCESS)
}
