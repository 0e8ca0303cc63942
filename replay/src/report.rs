//! How a replay ended, for the command line to print and for other programs to read.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// All went as captured.
    #[default]
    Ok,
    /// A result differs from the captured one.
    Differs,
    /// The file, a call in it, or what was asked for is bad.
    Bad,
    Crash,
    Hang,
    DeviceLost,
    /// This device cannot run the trace.
    Unsupported,
}

impl Outcome {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Differs => 1,
            Self::Bad => 2,
            Self::Crash | Self::Hang | Self::DeviceLost => 3,
            Self::Unsupported => 125,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallName {
    pub id: u64,
    pub call: String,
}

impl std::fmt::Display for CallName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "call {} {}", self.id, self.call)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackFrame {
    /// The file that the code is in; empty for generated code, which then has no offset either.
    pub module: String,
    pub offset: u64,
    pub symbol: Option<String>,
}

/// What `--verify` compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub results: u64,
    pub frames: u64,
    pub readbacks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub outcome: Outcome,
    /// One line on what went wrong; empty if nothing did.
    pub message: String,
    /// The call at which it went wrong. A crash on one of the driver's own threads has none.
    pub call: Option<CallName>,
    /// The `VkResult` of that call, if it was an unexpected one.
    pub result: Option<String>,
    pub signal: Option<String>,
    /// The faulting instruction first.
    pub backtrace: Vec<StackFrame>,
    /// What narrowing found: the submit whose work faults, and the recorded command in it.
    pub submit: Option<CallName>,
    pub command: Option<CallName>,
    /// The device and driver that were used.
    pub driver: Option<String>,
    pub calls: u64,
    pub frames: u64,
    pub checked: Checked,
    /// Under `--validate`, the id of each kind of error, such as its VUID.
    pub validation_errors: Vec<String>,
}
