//! The first reading: the state that a trace ends in, or was in when a device was lost.

use super::addresses::Addresses;
use super::flight::Flight;
use super::history::History;
use super::{Fault, Loss, Report, Stall, cause};
use crate::calls::{Call, Calls};
use crate::file::packet::Tag;
use crate::note::{Breadcrumb, Note};
use crate::summary::Summary;
use crate::{Damage, Packet, PacketKind, Reader};
use ash::vk::{self, ObjectType};

/// The most fault addresses and command buffers that are taken from one note.
const NOTED: usize = 256;

#[derive(Default)]
struct State {
    calls: Calls,
    history: History,
    flight: Flight,
    addresses: Addresses,
    /// Once there is a loss, what the program does next is of no interest, and its waits prove nothing.
    loss: Option<Loss>,
    /// The handle of the lost device.
    lost: u64,
}

pub(super) fn read(mut reader: Reader, progress: &mut dyn FnMut(u64, u64)) -> Report {
    let mut state = State::default();
    let summary = Summary::of_each(&mut reader, progress, |packet| state.observe(packet));
    let (in_flight, has_older_in_flight) = state.flight.into_submits();
    let mut report = Report {
        summary,
        schema: reader.into_schema(),
        cause: cause::Cause::None,
        suspects: Vec::new(),
        unfinished: state.calls.into_unfinished(),
        recent: state.history.into_threads(),
        in_flight,
        has_older_in_flight,
        loss: state.loss,
        objects: Vec::new(),
    };
    (report.cause, report.suspects) = cause::judge(&report);
    report
}

impl State {
    fn observe(&mut self, packet: &Packet) -> Result<(), Damage> {
        let Some(step) = self.calls.observe(packet)? else {
            if packet.tag == Tag::CUT && self.loss.is_none() {
                (self.flight, self.addresses) = Default::default();
            }
            if packet.kind == PacketKind::Note {
                Note::from_bytes(packet.payload).into_iter().for_each(|note| self.note(note));
            }
            return Ok(());
        };
        if self.loss.is_some() {
            return Ok(());
        }
        self.flight.observe(&step);
        self.addresses.observe(&step);
        if step.call.has_returned {
            if step.call.status(step.schema) == Some(vk::Result::ERROR_DEVICE_LOST) {
                (self.loss, self.lost) = (Some(Loss::seen_by(step.call)), step.device);
            }
            self.history.take(&mut self.calls.returned);
        }
        Ok(())
    }

    fn note(&mut self, note: Note) {
        let objects = &self.calls.tracker.objects;
        let id =
            |device, kind: ObjectType, handle| objects.find(device, kind.as_raw(), handle).map_or(0, |found| found.id);
        match (note, &mut self.loss) {
            (Note::BufferAddress { device, buffer, address }, _) => {
                self.addresses.place(id(device, ObjectType::BUFFER, buffer), address);
            }
            (Note::DeviceLost { device, fault: Some(fault) }, Some(loss)) if device == self.lost => {
                let located = |at| Fault { buffers: self.addresses.matches(device, &at), at };
                loss.faults = fault.addresses.into_iter().take(NOTED).map(located).collect();
                (loss.description, loss.vendor) = (fault.description, fault.vendor);
            }
            (Note::Breadcrumbs { device, method, unfinished }, Some(loss)) if device == self.lost => {
                let stall = |Breadcrumb { command_buffer, started, finished }| {
                    let command_buffer = id(device, ObjectType::COMMAND_BUFFER, command_buffer);
                    let (started, finished) = (started.into(), finished.into());
                    let begun_by = self.flight.begun_by(command_buffer);
                    Stall { command_buffer, begun_by, started, finished, ..Stall::default() }
                };
                (loss.breadcrumbs, loss.stalls) =
                    (Some(method), unfinished.into_iter().take(NOTED).map(stall).collect());
                loss.stalls.sort_by_key(|stall| stall.started <= stall.finished);
            }
            _ => {}
        }
    }
}

impl Loss {
    fn seen_by(call: &Call) -> Self {
        Self { call: call.excerpt(), ..Self::default() }
    }
}
