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

/// How long some frames took, from an idle device to an idle device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    pub first_frame: u64,
    pub last_frame: u64,
    pub calls: u64,
    pub duration_ns: u64,
    /// The time from each frame's end to the next, on the host.
    pub frame_durations_ns: Vec<u64>,
}

impl Measurement {
    pub fn fps(&self) -> f64 {
        self.frame_durations_ns.len() as f64 * 1e9 / self.duration_ns.max(1) as f64
    }
}

/// What `--verify` compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub has_checksums: bool,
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
    /// The calls that were running when the driver crashed or hung.
    pub running: Vec<CallName>,
    /// How the captured program ended.
    pub captured_fate: Option<String>,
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
    pub measurement: Option<Measurement>,
    /// Under `--validate`, the id of each kind of error, such as its VUID.
    pub validation_errors: Vec<String>,
}

/// Why a job other than a plain replay could not be done.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failed {
    pub outcome: Outcome,
    pub message: String,
}

impl From<Stop> for Failed {
    fn from(stop: Stop) -> Self {
        Self { outcome: stop.0.outcome, message: stop.0.message }
    }
}

/// Why a replay cannot go on.
#[derive(Debug)]
pub(crate) struct Stop(pub Box<Report>);

pub(crate) type Result<T> = std::result::Result<T, Stop>;

impl Stop {
    pub fn new(outcome: Outcome, message: impl std::fmt::Display) -> Self {
        Self(Box::new(Report { outcome, message: message.to_string(), ..Report::default() }))
    }

    pub fn bad(message: impl std::fmt::Display) -> Self {
        Self::new(Outcome::Bad, message)
    }

    pub fn unsupported(message: impl std::fmt::Display) -> Self {
        Self::new(Outcome::Unsupported, message)
    }

    /// `cannot <action> path: the system's reason`.
    pub fn cannot(action: &str, path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| {
            Self::bad(format_args!("cannot {action} {}: {}", path.display(), vktape_format::TraceError::Io(error)))
        }
    }

    /// Names the call, unless one is named.
    pub fn at(mut self, id: u64, call: &str) -> Self {
        if self.0.call.is_none() {
            let name = CallName { id, call: call.into() };
            self.0.message = format!("{name}: {}", self.0.message);
            self.0.call = Some(name);
        }
        self
    }
}

impl From<vktape_format::Damage> for Stop {
    fn from(damage: vktape_format::Damage) -> Self {
        Self::bad(format_args!("the trace is {damage}"))
    }
}

impl From<ash::vk::Result> for Stop {
    fn from(error: ash::vk::Result) -> Self {
        use ash::vk::Result as Code;
        let outcome = match error {
            Code::ERROR_DEVICE_LOST => Outcome::DeviceLost,
            Code::ERROR_INCOMPATIBLE_DRIVER
            | Code::ERROR_LAYER_NOT_PRESENT
            | Code::ERROR_EXTENSION_NOT_PRESENT
            | Code::ERROR_FEATURE_NOT_PRESENT
            | Code::ERROR_FORMAT_NOT_SUPPORTED
            | Code::ERROR_OUT_OF_DEVICE_MEMORY
            | Code::ERROR_INVALID_OPAQUE_CAPTURE_ADDRESS
            | Code::INCOMPATIBLE_SHADER_BINARY_EXT => Outcome::Unsupported,
            _ => Outcome::Differs,
        };
        let name = vktape_format::api::result_name(error.as_raw());
        let mut stop = Self::new(outcome, format_args!("the driver returned {name}"));
        stop.0.result = Some(name);
        stop
    }
}
