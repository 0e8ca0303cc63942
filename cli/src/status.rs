//! How a subcommand ends: with an exit status, or with one line that says what went wrong.

use crate::message;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;
use vktape_format::{Reader, TraceError};

pub const SUCCESS: u8 = 0;
/// A bad call or a bad file.
pub const BAD_INPUT: u8 = 2;

pub type Outcome = Result<u8, Failure>;

pub struct Failure {
    pub status: u8,
    pub text: String,
}

impl Failure {
    pub fn new(text: impl Display) -> Self {
        Self { status: BAD_INPUT, text: text.to_string() }
    }

    /// `path: what is wrong with it`.
    pub fn at(path: &Path, what: impl Display) -> Self {
        Self::new(format!("{}: {what}", path.display()))
    }

    /// `cannot <action> path: the system's reason`.
    pub fn cannot(action: &str, path: &Path, error: io::Error) -> Self {
        Self::new(format!("cannot {action} {}: {}", path.display(), TraceError::Io(error)))
    }
}

impl From<vktape_replay::report::Failed> for Failure {
    fn from(failed: vktape_replay::report::Failed) -> Self {
        Self { status: failed.outcome.exit_status(), text: failed.message }
    }
}

pub fn open_trace(path: &Path) -> Result<Reader, Failure> {
    Reader::open(path).map_err(|error| match error {
        TraceError::NotATrace if path.extension().is_some_and(|extension| extension == "gfxr") => {
            Failure::at(path, format!("{error}; to convert it, run `vktape capture -- gfxrecon-replay FILE`"))
        }
        error => Failure::at(path, error),
    })
}

pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        message::say(failure.text);
        failure.status
    }))
}
