//! `vktape replay`.

use crate::install;
use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, open_trace};
use std::path::{Path, PathBuf};
use std::time::Duration;
use vktape_format::ranges::Ranges;
use vktape_json::words::count;
use vktape_replay::report::{Measurement, StackFrame};
use vktape_replay::shaders::Replacements;
use vktape_replay::{Listener, Options, Replayer, Report};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Strict,
    Relaxed,
}

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// How many calls may be in the driver at once [default: as in the capture, up to the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Relaxed lets recording calls on different command pools run without waiting for each other
    #[arg(long, value_enum, default_value = "strict")]
    order: Order,
    /// Show no window
    #[arg(long)]
    headless: bool,
    /// Use the physical device with this index [default: the one most like the captured one]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// Use the driver with this manifest
    #[arg(long, value_name = "ICD.json")]
    driver: Option<PathBuf>,
    /// Check results, and frames and readbacks if the trace has checksums
    #[arg(long)]
    verify: bool,
    /// Run under the Khronos validation layer
    #[arg(long)]
    validate: bool,
    /// Idle the device after each submit
    #[arg(long)]
    sync: bool,
    /// Write the last presented image, or else the last colour attachment
    #[arg(long, value_name = "OUT.png")]
    export_png: Option<PathBuf>,
    /// Write these frames as frame-N.png, such as 1,10-20,90-
    #[arg(long, value_name = "RANGES")]
    screenshots: Option<Ranges>,
    /// The folder for screenshots
    #[arg(long, value_name = "DIR", default_value = ".")]
    screenshot_dir: PathBuf,
    /// Replay the trace this many times, each from the state that it starts with
    #[arg(long = "loop", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    passes: u64,
    /// Stop after this frame
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    quit_after_frame: Option<u64>,
    /// Load these frames into memory, and then time them
    #[arg(long, value_name = "A-B", value_parser = one_range)]
    measurement_frame_range: Option<(u64, u64)>,
    /// Write that measurement as JSON; without a range, of all frames
    #[arg(long, value_name = "FILE")]
    measurement_file: Option<PathBuf>,
    /// Stop after this call
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(u64).range(1..))]
    quit_after_call: Option<u64>,
    /// Leave out the recorded commands whose ids are in this file
    #[arg(long, value_name = "FILE")]
    skip_calls: Option<PathBuf>,
    /// Take a call that lasts this long for a hang; 0 for never [default: 60 more than 4 times its captured time]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    watchdog: Option<Duration>,
    /// After a fault in submitted work, do not replay again to find the submit and the command
    #[arg(long)]
    no_narrow: bool,
    /// Write how the replay ended as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Use the edited shaders in this folder, which `extract` wrote
    #[arg(long, value_name = "DIR")]
    replace_shaders: Option<PathBuf>,
    #[command(flatten)]
    dump: crate::dump_call::Arguments,
    /// Answer the parent process on standard input
    #[arg(long, hide = true)]
    probe: bool,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

fn one_range(text: &str) -> Result<(u64, u64), String> {
    match &*text.parse::<Ranges>().map_err(|error| error.to_string())?.0 {
        [range] => Ok((*range.start(), *range.end())),
        _ => Err("expected one range, such as 10-20".into()),
    }
}

fn measurement_json(measurement: &Measurement, report: &Report) -> serde_json::Value {
    let Measurement { first_frame, last_frame, calls, duration_ns, frame_durations_ns } = measurement;
    serde_json::json!({
        "driver": report.driver,
        "first_frame": first_frame,
        "last_frame": last_frame,
        "frames": frame_durations_ns.len(),
        "calls": calls,
        "duration_ns": duration_ns,
        "fps": measurement.fps(),
        "frame_durations_ns": frame_durations_ns,
    })
}

fn write_json(path: &Path, value: serde_json::Value) -> Result<(), Failure> {
    std::fs::write(path, format!("{value}\n")).map_err(|error| Failure::cannot("write", path, error))
}

fn call_ids(path: &Path) -> Result<std::collections::BTreeSet<u64>, Failure> {
    let text = std::fs::read_to_string(path).map_err(|error| Failure::cannot("read", path, error))?;
    let words = text
        .split(|letter: char| letter.is_whitespace() || [',', '\u{feff}'].contains(&letter))
        .filter(|word| !word.is_empty());
    words.map(|word| word.parse().map_err(|_| Failure::at(path, format_args!("{word:?} is not a call id")))).collect()
}

pub fn check_driver(manifest: Option<&Path>) -> Result<(), Failure> {
    let read = |path| std::fs::read(path).map_err(|error| Failure::cannot("read the driver manifest", path, error));
    manifest.map(read).transpose().map(drop)
}

/// For replays in child processes.
pub fn replayer(driver: Option<&Path>, gpu: Option<usize>) -> Result<Replayer, Failure> {
    check_driver(driver)?;
    let driver = driver.into_iter().flat_map(|manifest| ["--driver".into(), manifest.into()]);
    let arguments = driver.chain(gpu.map(|gpu| format!("--gpu={gpu}").into())).collect();
    Ok(Replayer { executable: install::executable()?, arguments })
}

impl Arguments {
    fn options(&self) -> Result<Options, Failure> {
        check_driver(self.driver.as_deref())?;
        Ok(Options {
            threads: self.threads.map(usize::from),
            order: match self.order {
                Order::Strict => vktape_replay::Order::Strict,
                Order::Relaxed => vktape_replay::Order::Relaxed,
            },
            measured_frames: self.measurement_frame_range.or(self.measurement_file.as_ref().map(|_| (1, u64::MAX))),
            headless: self.headless,
            gpu: self.gpu,
            driver: self.driver.clone(),
            verify: self.verify,
            validate: self.validate,
            sync: self.sync,
            export_png: self.export_png.clone(),
            screenshots: self.screenshots.clone().unwrap_or_default(),
            screenshot_dir: self.screenshot_dir.clone(),
            repeats: self.passes - 1,
            quit_after_frame: self.quit_after_frame,
            quit_after_call: self.quit_after_call,
            skipped_calls: self.skip_calls.as_deref().map(call_ids).transpose()?.unwrap_or_default(),
            watchdog: self.watchdog,
            shaders: self.replace_shaders.as_deref().map(Replacements::read).transpose()?.map(Into::into),
            probe: None,
        })
    }
}

struct Terminal {
    arguments: Arguments,
    options: Options,
}

fn frame_line(index: usize, frame: &StackFrame) -> String {
    let place =
        if frame.module.is_empty() { "generated code".into() } else { format!("{}+{:#x}", frame.module, frame.offset) };
    format!("  #{index} {place}{}", frame.symbol.as_ref().map(|symbol| format!(" {symbol}")).unwrap_or_default())
}

impl Terminal {
    fn say_success(&self, report: &Report) {
        say(format_args!("replayed {} and {}", count(report.calls, "call"), count(report.frames, "frame")));
        if let Some(measurement @ Measurement { first_frame, last_frame, duration_ns, .. }) = &report.measurement {
            say(format_args!(
                "frames {first_frame}-{last_frame} took {}: {:.2} frames a second",
                vktape_json::words::seconds(*duration_ns),
                measurement.fps()
            ));
        }
        if self.options.verify {
            let checked = &report.checked;
            let (results, frames, readbacks) = (
                count(checked.results, "result code"),
                count(checked.frames, "frame"),
                count(checked.readbacks, "readback"),
            );
            match checked.has_checksums {
                true => say(format_args!("verified {results}, {frames} and {readbacks}")),
                false => say(format_args!(
                    "verified only {results} and {readbacks}: the trace has no checksums of frames or memory; capture with --checksums"
                )),
            }
        }
    }

    fn narrow(&self, report: &mut Report) {
        let (trace, Ok(executable)) = (&self.arguments.file, install::executable()) else { return };
        say("replaying again to find the submit and the command (--no-narrow skips this)");
        vktape_replay::narrow(&executable, trace, &self.options, report);
        match (&report.submit, &report.command) {
            (None, _) => say("the fault does not come from one submit's work"),
            (Some(submit), None) => say(format_args!("the fault is in {submit}, even with empty command buffers")),
            (Some(submit), Some(command)) => {
                say(format_args!("the fault is in the work of {submit}, at {command}"));
                let Ok(mut reader) = open_trace(trace) else { return };
                let recorded = vktape_format::recording::describe(&mut reader, command.id).ok().flatten();
                recorded
                    .iter()
                    .flat_map(|recorded| vktape_json::crash::recorded_lines(recorded, reader.schema()))
                    .for_each(|line| say(format_args!("  {line}")));
            }
        }
    }

    fn conclude(&self, mut report: Report) -> u8 {
        if report.message.is_empty() {
            self.say_success(&report)
        } else {
            say(&report.message)
        }
        report.backtrace.iter().enumerate().for_each(|(index, frame)| say(frame_line(index, frame)));
        if report.outcome.exit_status() == 3 {
            report.captured_fate.iter().for_each(|fate| say(format_args!("in the capture, {fate}")));
        }
        if self.options.validate {
            say(format_args!(
                "the validation layer found {} of error",
                count(report.validation_errors.len() as u64, "kind")
            ));
        }
        if !self.arguments.no_narrow && vktape_replay::can_narrow(&report) {
            self.narrow(&mut report);
        }
        let measured = report
            .measurement
            .as_ref()
            .filter(|_| report.message.is_empty())
            .map(|measurement| measurement_json(measurement, &report));
        let files = [
            self.arguments.report.as_ref().zip(serde_json::to_value(&report).ok()),
            self.arguments.measurement_file.as_ref().zip(measured),
        ];
        match files.into_iter().flatten().try_for_each(|(path, value)| write_json(path, value)) {
            Ok(()) => report.outcome.exit_status(),
            Err(failure) => {
                say(failure.text);
                failure.status
            }
        }
    }
}

impl Listener for Terminal {
    fn say(&self, line: &str) {
        say(line);
    }

    fn fatal(&self, report: Report) -> ! {
        // SAFETY: the driver's exit handlers must not run in the state that it is in.
        unsafe { libc::_exit(self.conclude(report).into()) }
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    let mut options = arguments.options()?;
    if arguments.probe {
        vktape_replay::probe::accept(&mut options)?;
    }
    options.shaders.iter().for_each(|own| say(format_args!("replacing {}", count(own.count() as u64, "shader"))));
    // SAFETY: no thread has been started yet.
    unsafe { options.apply_to_environment() };
    crate::dump_call::run(&arguments.dump, &arguments.file, &options, arguments.skip_calls.as_deref())?;
    let terminal: &'static Terminal = Box::leak(Box::new(Terminal { arguments, options }));
    let report = match open_trace(&terminal.arguments.file) {
        Ok(mut reader) => {
            vktape_replay::replay(&mut reader, &terminal.options, terminal, &mut Progress::new("Replaying").into_fn())
        }
        Err(failure) => Report { outcome: vktape_replay::Outcome::Bad, message: failure.text, ..Report::default() },
    };
    match report.outcome {
        vktape_replay::Outcome::Ok => Ok(terminal.conclude(report)),
        // Workers and the driver's threads may still be running.
        _ => terminal.fatal(report),
    }
}
