//! `vktape control`.

use crate::draft::Draft;
use crate::message::{print, say};
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use vktape_format::Writer;
use vktape_format::control::{self, Request, Status};
use vktape_format::copy::{self, CopyError};
use vktape_format::ranges::Ranges;
use vktape_json::words;

/// How long a start or a stop is waited for, and how long a launcher's program may take to make its instance.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// The captured program's process, or one that started it, such as `vktape capture`
    pid: u32,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep the frames from the next one on
    Start,
    /// Keep no frames after the current one
    Stop,
    /// Copy the kept frames to a trace of their own while the program goes on
    Save {
        /// [default: NAME-frames-A-B.vktape beside the capture's trace]
        #[arg(value_name = "OUT", conflicts_with = "output")]
        file: Option<PathBuf>,
        /// The same as OUT
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
    },
    /// Forget the kept frames
    Clear,
    /// Record an outside event, with its frame and its offset in that frame
    Mark {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Show frames, calls, bytes and what was dropped
    Status {
        #[arg(long)]
        json: bool,
    },
}

/// The capture's process and its socket.
struct Capture(u32, PathBuf);

impl Capture {
    fn find(pid: u32) -> Result<Self, Failure> {
        let start = Instant::now();
        loop {
            let all =
                control::captures().map_err(|error| Failure::new(format!("cannot look for captures: {error}")))?;
            let listed =
                |some: &[&(u32, PathBuf)]| some.iter().map(|own| own.0.to_string()).collect::<Vec<_>>().join(", ");
            let own: Vec<_> = all.iter().filter(|own| own.0 == pid).collect();
            let started = all.iter().filter(|own| control::descends_from(own.0, pid));
            match &*if own.is_empty() { started.collect() } else { own } {
                [(pid, socket)] => return Ok(Self(*pid, socket.clone())),
                [] if start.elapsed() < PATIENCE && Path::new(&format!("/proc/{pid}")).exists() => {}
                [] if all.is_empty() => return Err(Failure::new(format!("process {pid} is not being captured"))),
                [] => {
                    let others = listed(&Vec::from_iter(&all));
                    return Err(Failure::new(format!("process {pid} is not being captured; these are: {others}")));
                }
                several => {
                    return Err(Failure::new(format!(
                        "process {pid} has several captures; name one: {}",
                        listed(several)
                    )));
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn ask(&self, request: Request) -> Result<Status, Failure> {
        let silent = |error| Failure::new(format!("process {} does not answer: {error}", self.0));
        control::ask(&self.1, &request).map_err(silent)?.map_err(Failure::new)
    }

    fn switch(&self, request: Request) -> Outcome {
        let (start, mut status) = (Instant::now(), self.ask(request)?);
        while status.is_pending && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
            // A program that has ended meanwhile has been told all the same.
            let Ok(later) = self.ask(Request::Status) else { break };
            status = later;
        }
        say(vktape_json::control::activity(&status));
        Ok(SUCCESS)
    }

    fn save(&self, output: Option<PathBuf>) -> Outcome {
        let status = self.ask(Request::Status)?;
        let (Some(first), Some(last)) = (status.kept.first(), status.kept.last()) else {
            return Err(Failure::new("there is nothing to save: no finished frame has been kept"));
        };
        let named = Path::new(OsStr::from_bytes(&status.file));
        let output = output.unwrap_or_else(|| free_name(named, *first.start(), *last.end()));
        // The trace may have been moved, or lie in another mount namespace.
        let opened = PathBuf::from(format!("/proc/{}/fd/{}", self.0, status.descriptor));
        let trace = if opened.exists() { &opened } else { named };
        let (mut reader, draft) = (open_trace(trace)?, Draft::new(&output, trace)?);
        let cannot_write = |error| Failure::cannot("write", &output, error);
        let writer = draft.file.try_clone().and_then(|file| Writer::start_in(file, reader.start()));
        let copied = copy::so_far(&mut reader, writer.map_err(cannot_write)?, &mut Progress::new("Saving").into_fn());
        copied.map_err(|error| match error {
            CopyError::Write(error) => cannot_write(error),
            CopyError::Damaged(_) => {
                Failure::new("the program overwrote frames while they were saved; try again, or raise --max-size")
            }
        })?;
        let size = words::bytes(draft.publish(&output).map_err(cannot_write)?);
        say(format!("wrote {} ({size}; frames {})", output.display(), Ranges(reader.held_frames())));
        Ok(SUCCESS)
    }
}

fn free_name(trace: &Path, first: u64, last: u64) -> PathBuf {
    let name = |attempt: u32| {
        let mut name = trace.file_stem().unwrap_or_default().to_owned();
        name.push(format!(
            "-frames-{first}-{last}{}.vktape",
            if attempt > 1 { format!("-{attempt}") } else { "".into() }
        ));
        trace.with_file_name(name)
    };
    (1..u32::MAX).map(name).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

pub fn run(Arguments { pid, action }: Arguments) -> Outcome {
    let capture = Capture::find(pid)?;
    match action {
        Action::Start => capture.switch(Request::Start),
        Action::Stop => capture.switch(Request::Stop),
        Action::Clear => capture.switch(Request::Clear),
        Action::Save { file, output } => capture.save(file.or(output)),
        Action::Mark { text } => capture.ask(Request::Mark(text.join(" "))).map(|_| SUCCESS),
        Action::Status { json } => {
            let status = capture.ask(Request::Status)?;
            print(if json { vktape_json::control::json } else { vktape_json::control::text }(capture.0, &status))
        }
    }
}
