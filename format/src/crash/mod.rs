//! How a trace's program ended, and what it was doing.
//!
//! The trace is read twice: once for the state that it ends in, and once for where that came from. So memory
//! follows the number of live objects, and not the length of the trace.

mod addresses;
mod cause;
mod ending;
mod flight;
mod history;
mod origins;

pub use addresses::BufferMatch;
pub use cause::Cause;
pub use flight::{Submit, Submitted};

use crate::Reader;
use crate::api::ObjectKind;
use crate::calls::Call;
use crate::note::{BreadcrumbMethod, FaultAddress, VendorFault};
use crate::recording::{Named, Recorded};
use crate::schema::Schema;
use crate::summary::Summary;

pub struct Report {
    pub summary: Summary,
    /// What the calls are read by.
    pub schema: Schema,
    pub cause: Cause,
    /// The ids of the unfinished calls that may be to blame.
    pub suspects: Vec<u64>,
    /// The calls that have an Input and no Output, oldest first.
    pub unfinished: Vec<Call>,
    /// Each thread's last finished calls. This and `in_flight` stop at the loss of a device.
    pub recent: Vec<Vec<Call>>,
    pub in_flight: Vec<Submit>,
    /// Whether more submits than are listed may be in flight.
    pub has_older_in_flight: bool,
    pub loss: Option<Loss>,
    /// The objects that the unfinished calls, the submits and the loss name, by id.
    pub objects: Vec<Involved>,
}

#[derive(Clone, Debug)]
pub struct Involved {
    pub named: Named,
    /// `None` for an object that is here only because it `is_used_in_flight`.
    pub made_by: Option<Call>,
    pub destroyed_by: Option<Call>,
    /// Its handle, if a call used that after the object was destroyed.
    pub stale_handle: Option<u64>,
    /// Whether it was destroyed though a command buffer in flight names it.
    pub is_used_in_flight: bool,
}

/// The first loss of a device.
#[derive(Clone, Debug, Default)]
pub struct Loss {
    /// The call that first returned `VK_ERROR_DEVICE_LOST`. It is only the messenger.
    pub call: Call,
    /// The driver's own words; empty without `VK_EXT_device_fault`.
    pub description: String,
    pub faults: Vec<Fault>,
    pub vendor: Vec<VendorFault>,
    /// `None` if the trace was captured without them.
    pub breadcrumbs: Option<BreadcrumbMethod>,
    /// The command buffers with a running action first, then in the order of submission.
    pub stalls: Vec<Stall>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub at: FaultAddress,
    pub buffers: Vec<BufferMatch>,
}

/// How far the device got in a command buffer that it did not finish.
#[derive(Clone, Debug, Default)]
pub struct Stall {
    pub command_buffer: u64,
    /// The call that began its recording.
    pub begun_by: u64,
    /// How many of its actions had started, and how many had finished.
    pub started: u64,
    pub finished: u64,
    pub last_finished: Option<Recorded>,
    pub first_unfinished: Option<Recorded>,
    /// If later actions than the first unfinished one had started, the last of them.
    pub last_started: Option<Recorded>,
}

impl Report {
    /// Reads the trace that `open` gives, telling `progress` how much of both readings is done, and of how much.
    pub fn of<E>(open: impl Fn() -> Result<Reader, E>, progress: &mut dyn FnMut(u64, u64)) -> Result<Self, E> {
        let mut report = ending::read(open()?, &mut |done, total| progress(done / 2, total));
        origins::read(&mut report, open, &mut |done, total| progress(total / 2 + done / 2, total))?;
        Ok(report)
    }

    /// An object with its debug name, if it is among those involved.
    pub fn named(&self, kind: ObjectKind, id: u64) -> Named {
        let involved = self.objects.iter().find(|object| object.named.id == id);
        involved.map_or(Named { kind, id, name: None }, |object| object.named.clone())
    }
}

impl Involved {
    fn new(kind: ObjectKind, id: u64) -> Self {
        let named = Named { kind, id, name: None };
        Self { named, made_by: None, destroyed_by: None, stale_handle: None, is_used_in_flight: false }
    }
}
