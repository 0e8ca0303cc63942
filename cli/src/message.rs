//! What the user reads: messages on standard error, results on standard output.

use crate::status::{Failure, Outcome, SUCCESS};
use std::fmt::Display;
use std::io::{self, Write};
use vktape_format::TraceError;

/// One line on standard error. It may hold names from a trace: control characters are escaped.
pub fn say(text: impl Display) {
    let line = format!("vktape: {}\n", vktape_json::printable(text.to_string()));
    // There is nowhere to report that standard error is closed.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a subcommand's result to standard output.
pub fn print(result: impl AsRef<[u8]>) -> Outcome {
    print_with(|out| out.write_all(result.as_ref()))
}

pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = io::stdout().lock();
    write(&mut out).and_then(|()| out.flush()).map_or_else(write_failed, |()| Ok(SUCCESS))
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn write_failed(error: io::Error) -> Outcome {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(SUCCESS),
        _ => Err(Failure::new(format!("cannot write the output: {}", TraceError::Io(error)))),
    }
}
