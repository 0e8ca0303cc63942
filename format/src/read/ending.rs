//! How a trace's program ended.

use crate::file::header::{Closing, Exit, Header};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Running,
    /// It exited, with this code if the launcher saw it.
    Exited(Option<u8>),
    Signal(u8),
    /// It went away without running exit handlers, and no launcher saw why.
    Vanished,
    /// The layer stopped recording with this `errno`, and the program went on.
    Stopped(i32),
    /// The file's header is damaged.
    Unknown,
}

impl Ending {
    pub(super) fn of(header: Option<Header>, is_locked: bool) -> Self {
        let Some(Header { closing, exit, .. }) = header else { return Self::Unknown };
        match (closing, exit) {
            (Closing::Stopped(errno), _) => Self::Stopped(errno),
            (_, Some(Exit::Signal(signal))) => Self::Signal(signal),
            (_, Some(Exit::Code(code))) => Self::Exited(Some(code)),
            (Closing::Closed, None) => Self::Exited(None),
            (Closing::Open, None) if is_locked => Self::Running,
            (Closing::Open, None) => Self::Vanished,
        }
    }

    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited(_) => "exit",
            Self::Signal(_) => "signal",
            Self::Vanished => "died",
            Self::Stopped(_) => "capture-stopped",
            Self::Unknown => "unknown",
        }
    }
}

/// A signal's usual name, such as `SIGSEGV`.
pub fn signal_name(signal: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = NAMES.split_whitespace().nth((signal as usize).wrapping_sub(1));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

/// Why the layer stopped, in words.
pub fn stop_reason(errno: i32) -> String {
    match errno {
        libc::ENOSPC | libc::EDQUOT => "the disk is full".into(),
        libc::EFBIG => "the file reached its size limit".into(),
        libc::EMSGSIZE => format!("one call had more than {} MiB of arguments", crate::limits::PACKET_BYTES >> 20),
        libc::EBADF => "the program closed the trace's file descriptor".into(),
        libc::ENOTRECOVERABLE => "the layer met an internal error".into(),
        _ => crate::TraceError::Io(std::io::Error::from_raw_os_error(errno)).to_string(),
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Running => write!(out, "the program is still running"),
            Self::Exited(None) => write!(out, "the program exited"),
            Self::Exited(Some(code)) => write!(out, "the program exited with status {code}"),
            Self::Signal(signal) => write!(out, "the program was killed by {}", signal_name(signal.into())),
            Self::Vanished => write!(out, "the program died, or left without running its exit handlers"),
            Self::Stopped(errno) => write!(out, "capture stopped early: {}", stop_reason(errno)),
            Self::Unknown => write!(out, "it is not known how the program ended"),
        }
    }
}
