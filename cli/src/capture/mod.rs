//! `vktape capture`: runs a program under the layer, then tells the user about its traces.

mod child;
mod destination;
mod environment;
mod traces;

pub use environment::Environment;

use crate::crash;
use crate::message::say;
use crate::status::{BAD_INPUT, Failure, Outcome, SUCCESS};
use destination::Destination;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use vktape_format::file::header::Exit;
use vktape_format::ranges::Ranges;
use vktape_format::settings::{Choice, Compression, FrameEnd, MemoryTracking, OnFull, variable};
use vktape_format::settings::{parse_frame_count, parse_max_size};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace to write, in place of any that is there [default: PROGRAM.vktape, or a new name beside it]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Capture only the process with this name, of those that the program starts
    #[arg(long, value_name = "NAME")]
    process: Option<String>,
    /// How blocks are compressed [default: lz4]
    #[arg(long, value_name = "lz4|zstd|none", value_parser = Compression::parse)]
    compression: Option<Compression>,
    /// Store checksums of the program's results, for `replay --verify`
    #[arg(long)]
    checksums: bool,
    /// Mark progress inside command buffers, to find the command that loses the device
    #[arg(long)]
    breadcrumbs: bool,
    /// Put the trace on the disk before each submit, for hangs that take the machine down
    #[arg(long)]
    fsync: bool,
    /// Keep only these frames, such as 100-120,500-
    #[arg(long, value_name = "RANGES")]
    frames: Option<Ranges>,
    /// Keep at least the last N frames, and drop older ones
    #[arg(long, value_name = "N", value_parser = parse_frame_count)]
    last: Option<u64>,
    /// Keep nothing until `vktape control PID start`
    #[arg(long, conflicts_with = "frames")]
    paused: bool,
    /// The most that the trace may take, such as 512M [default: 1G with --last, else no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_max_size)]
    max_size: Option<u64>,
    /// At the limit of --last or --max-size, drop the oldest frames or keep the start [default: drop]
    #[arg(long, value_name = "drop|stop", value_parser = OnFull::parse)]
    on_full: Option<OnFull>,
    /// What ends a frame [default: a present, or a submit on a device that cannot present]
    #[arg(long, value_name = "present|submit", value_parser = FrameEnd::parse)]
    frame_end: Option<FrameEnd>,
    /// How writes to mapped memory are found [default: watch, where the kernel can]
    #[arg(long, value_name = "watch|compare", value_parser = MemoryTracking::parse)]
    memory: Option<MemoryTracking>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

impl Arguments {
    /// The variables for the flags that were given. The others pass through from the user's environment.
    fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let switch = |is_on: bool| is_on.then(|| true.name());
        let settings = [
            (variable::COMPRESSION, self.compression.map(Choice::name)),
            (variable::CHECKSUMS, switch(self.checksums)),
            (variable::BREADCRUMBS, switch(self.breadcrumbs)),
            (variable::FSYNC, switch(self.fsync)),
            (variable::FRAME_END, self.frame_end.map(Choice::name)),
            (variable::MEMORY, self.memory.map(Choice::name)),
            (variable::PAUSED, switch(self.paused)),
            (variable::ON_FULL, self.on_full.map(Choice::name)),
        ];
        let amounts = [
            (variable::PROCESS, self.process.clone()),
            (variable::FRAMES, self.frames.as_ref().map(Ranges::to_string)),
            (variable::LAST, self.last.map(|last| last.to_string())),
            (variable::MAX_SIZE, self.max_size.map(|size| size.to_string())),
        ];
        let all = settings.into_iter().map(|(name, value)| (name, value.map(String::from))).chain(amounts);
        all.filter_map(|(name, value)| Some((name, value?)))
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    let environment = Environment::new()?;
    let mut command = Command::new(&arguments.program[0]);
    command.args(&arguments.program[1..]);
    // From here until the files have their names, a signal must not end the launcher.
    let signals = child::Signals::hold();
    let destination = match arguments.output.as_deref().map(Destination::claim).transpose() {
        Ok(destination) => destination,
        Err(failure) => {
            say(format!("{}; running the program without capture", failure.text));
            return Ok(status_without_trace(signals.run(command)?.exit));
        }
    };
    environment.apply(&mut command);
    command
        .envs(arguments.variables())
        .envs(destination.iter().map(|destination| (variable::FILE, destination.path())));
    if arguments.paused {
        say(format_args!("paused; `vktape control {} start` starts to keep frames", std::process::id()));
    }
    let ended = signals.run(command)?;

    let traces::Reports { mut traces, any_failed, others } = traces::collect(&environment.reports(), &ended);
    if let Some(destination) = destination {
        destination.settle(&mut traces);
    }
    drop((environment, signals));
    let Some(main) = traces.first() else {
        let reason = match Vec::from_iter(others).join(", ") {
            _ if any_failed => "the layer could not create one".into(),
            others if others.is_empty() => environment::why_no_trace().into(),
            others => format!("no process has the name that was asked for; Vulkan was used by {others}"),
        };
        return Err(Failure { status: status_without_trace(ended.exit), text: format!("no trace appeared: {reason}") });
    };
    traces.iter().for_each(|trace| say(trace.announcement()));
    if ended.exit != Exit::Code(SUCCESS) || main.has_died() {
        // This clears away the socket that it has left.
        let _ = vktape_format::control::captures();
        crash::say_short_report(main.short_path());
    }
    Ok(status_of(ended.exit))
}

/// The status that a shell would give.
fn status_of(exit: Exit) -> u8 {
    match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => 128 + signal,
    }
}

fn status_without_trace(exit: Exit) -> u8 {
    if exit == Exit::Code(SUCCESS) { BAD_INPUT } else { status_of(exit) }
}
