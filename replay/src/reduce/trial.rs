//! Tries a trace in a child process, and says how it failed.

use super::ReduceError;
use crate::Replayer;
use crate::report::{Outcome, Report, StackFrame};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fmt, fs, io};

impl Replayer {
    pub fn run(&self, trace: &Path, flags: &[&str]) -> Result<Report, ReduceError> {
        let file = tempfile::NamedTempFile::with_prefix("vktape-report-").map_err(ReduceError::Scratch)?;
        let status = status_of(&mut self.command(trace, file.path(), flags))?;
        let report = fs::read(file.path()).ok().and_then(|text| serde_json::from_slice(&text).ok());
        let message = format!("the replay ended with status {status} and left no report");
        Ok(report.unwrap_or(Report { outcome: Outcome::Bad, message, ..Report::default() }))
    }

    /// The kinds of error that the validation layer finds, or why it cannot be asked.
    pub fn validate(&self, trace: &Path, flags: &[&str]) -> Result<Result<Vec<String>, String>, ReduceError> {
        let report = self.run(trace, &[flags, &["--validate", "--no-narrow"]].concat())?;
        let is_refused = matches!(report.outcome, Outcome::Bad | Outcome::Unsupported) && report.result.is_none();
        Ok(if is_refused && report.validation_errors.is_empty() {
            Err(report.message)
        } else {
            Ok(report.validation_errors)
        })
    }
}

/// Runs the user's shell command on a trace, whose path stands for `{}` or else goes at the end.
pub fn run_test(line: &str, trace: &Path) -> Result<i32, ReduceError> {
    let line = line.replace("{}", "\"$1\"");
    let line = if line.contains("$1") { line } else { format!("{line} \"$1\"") };
    status_of(Command::new("sh").args(["-c", &line, "sh"]).arg(trace))
}

/// As a shell gives it.
fn status_of(command: &mut Command) -> Result<i32, ReduceError> {
    // SAFETY: a plain system call, which may be made between fork and exec.
    unsafe {
        // Hundreds of these children crash.
        command.pre_exec(|| match libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0))).map_err(ReduceError::Child)
}

/// What two failures must share to count as the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    outcome: Outcome,
    /// The signal, or the unexpected result.
    what: Option<String>,
    /// The name of the command that it happened in.
    command: Option<String>,
    /// The faulting instruction. If that is in the C library, as every abort is, then also its caller outside.
    places: Vec<(String, u64)>,
}

impl Signature {
    /// `None` if the replay did not fail in a way that can be told from others.
    pub fn of(report: &Report) -> Option<Self> {
        let (outcome, command) = (report.outcome, report.call.as_ref().map(|call| call.call.clone()));
        let plain = Self { outcome, what: None, command, places: Vec::new() };
        match outcome {
            Outcome::Crash => Some(Self { what: report.signal.clone(), places: places(&report.backtrace), ..plain }),
            Outcome::Hang => Some(plain),
            // Any call may be the one to report it.
            Outcome::DeviceLost => Some(Self { command: None, ..plain }),
            Outcome::Ok => None,
            _ => report.result.is_some().then(|| Self { what: report.result.clone(), ..plain }),
        }
    }
}

/// A module's name without its folder.
pub fn module_name(frame: &StackFrame) -> &str {
    frame.module.rsplit('/').next().unwrap_or_default()
}

fn places(backtrace: &[StackFrame]) -> Vec<(String, u64)> {
    let outside =
        backtrace.iter().position(|frame| !module_name(frame).starts_with("libc.so")).filter(|&index| index > 0);
    let frames = backtrace.first().into_iter().chain(outside.map(|index| &backtrace[index]));
    frames.map(|frame| (module_name(frame).into(), frame.offset)).collect()
}

impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.outcome {
            Outcome::Hang => write!(out, "a hang")?,
            Outcome::DeviceLost => write!(out, "a lost device")?,
            _ => write!(out, "{}", self.what.as_deref().unwrap_or("a crash"))?,
        }
        match self.places.last() {
            Some((module, _)) if module.is_empty() => write!(out, " in generated code")?,
            Some((module, offset)) => write!(out, " at {module}+{offset:#x}")?,
            None => {}
        }
        self.command.iter().try_for_each(|command| write!(out, " in {command}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn abort_from(offset: u64) -> Option<Signature> {
        let frame = |module: &str, offset| StackFrame { module: module.into(), offset, symbol: None };
        let backtrace = vec![frame("/lib/libc.so.6", 1), frame("/lib/libc.so.6", 2), frame("/lib/driver.so", offset)];
        Signature::of(&Report {
            outcome: Outcome::Crash,
            signal: Some("SIGABRT".into()),
            backtrace,
            ..Report::default()
        })
    }

    #[test]
    fn aborts_from_two_places_are_two_failures() {
        assert_eq!(abort_from(0x40).unwrap().to_string(), "SIGABRT at driver.so+0x40");
        assert_ne!(abort_from(0x40), abort_from(0x44));
    }
}
