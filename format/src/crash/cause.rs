//! What the evidence allows to be said about why a program died. A trace does not show which thread took the signal.

use super::Report;
use crate::calls::Call;
use crate::read::Ending;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// The program left by itself.
    #[default]
    None,
    /// The trace ends before the program did.
    Unknown,
    DeviceLost,
    /// It is still running, or was ended from outside: its unfinished calls were under way, or hung.
    Interrupted,
    /// The layer was reading the one suspect's arguments.
    BadPointer,
    /// The device had no work, and the suspects were unfinished.
    InCall,
    /// The suspects were unfinished, but the driver's own threads had work too.
    CallOrDriverThread,
    /// The driver's own threads had work, and any unfinished call was only waiting.
    DriverThread,
    /// Nothing was going on in Vulkan.
    OutsideVulkan,
}

impl Cause {
    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Unknown => "unknown",
            Self::DeviceLost => "device-lost",
            Self::Interrupted => "interrupted",
            Self::BadPointer => "bad-pointer",
            Self::InCall => "in-call",
            Self::CallOrDriverThread => "call-or-driver-thread",
            Self::DriverThread => "driver-thread",
            Self::OutsideVulkan => "outside-vulkan",
        }
    }
}

/// Whether the command does little but wait for the device, or ask how far it is.
fn is_waiting(command: &str) -> bool {
    let polls = ["vkGetFenceStatus", "vkGetEventStatus", "vkGetSemaphoreCounterValue", "vkGetQueryPoolResults"];
    command.starts_with("vkWait")
        || command.ends_with("WaitIdle")
        || command.starts_with("vkAcquireNextImage")
        || command == "vkQueuePresentKHR"
        || polls.contains(&command)
}

/// Whether a process raises this signal by its own action.
fn is_fault(signal: u8) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP].contains(&signal.into())
}

/// The cause, and the ids of the unfinished calls that may be to blame.
pub(super) fn judge(report: &Report) -> (Cause, Vec<u64>) {
    let may_be_bad_read = match report.summary.ending {
        _ if report.loss.is_some() => return (Cause::DeviceLost, Vec::new()),
        _ if report.summary.damage.is_some() => return (Cause::Unknown, Vec::new()),
        Ending::Stopped(_) | Ending::Unknown => return (Cause::Unknown, Vec::new()),
        Ending::Exited(_) => return (Cause::None, Vec::new()),
        _ if report.summary.dropped.last().is_some_and(|gap| gap.last_frame.is_none()) => {
            return (Cause::Unknown, Vec::new());
        }
        Ending::Signal(signal) if is_fault(signal) => [libc::SIGSEGV, libc::SIGBUS].contains(&signal.into()),
        Ending::Signal(_) | Ending::Running => return (Cause::Interrupted, Vec::new()),
        Ending::Vanished => true,
    };
    let has_work = report.in_flight.iter().any(|submit| !submit.command_buffers.is_empty());
    let is_active = |call: &&Call| call.torn.is_some() || !is_waiting(call.canonical(&report.schema));
    let mut suspects: Vec<_> = report.unfinished.iter().filter(is_active).collect();
    if suspects.is_empty() && !has_work {
        suspects.extend(&report.unfinished);
    }
    let cause = match (&suspects[..], has_work) {
        ([call], _) if call.torn.is_some() && may_be_bad_read => Cause::BadPointer,
        ([], true) => Cause::DriverThread,
        ([], false) => Cause::OutsideVulkan,
        (_, true) => Cause::CallOrDriverThread,
        (_, false) => Cause::InCall,
    };
    (cause, suspects.iter().map(|call| call.id).collect())
}
