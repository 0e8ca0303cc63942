//! What the fuzz targets assert, beyond the absence of panics, hangs and bad memory accesses.

use std::collections::HashMap;
use std::io::{self, Write};
use vktape_format::api::{Facts, Name, ObjectKind};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::{CallPlan, CodecError};
use vktape_format::note::Note;
use vktape_format::snapshot::Restore;
use vktape_format::state::State;
use vktape_format::{Damage, PacketKind, Reader};

/// Output that must be fit for a terminal.
pub struct Terminal;

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A write may end inside a character, and only whole ones are looked at.
        let mut characters = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
        assert_eq!(characters.find(|&character| character.is_control() && character != '\n'), None);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct SameHandles(Facts);

impl Resolver for SameHandles {
    fn resolve(&mut self, _: ObjectKind, captured: u64, _: bool) -> u64 {
        captured
    }

    fn facts(&self) -> &Facts {
        &self.0
    }
}

/// Decodes an Input as replay does.
pub fn decode(name: Name, payload: &[u8]) -> Result<(), CodecError> {
    let (plan, arena) = (CallPlan::of(name.command_id()), Arena::default());
    decode::input(plan, payload, &arena, &mut SameHandles(Facts::default())).map(drop)
}

/// Follows the state from which a trimmed trace is made, and measures a snapshot's texels as replay does.
pub fn snapshots(mut reader: Reader) {
    let (mut state, mut shapes) = (State::default(), HashMap::new());
    let _ = reader.for_each(&mut |_, _| {}, |packet| {
        match (packet.kind == PacketKind::Note).then(|| Note::from_bytes(packet.payload)).flatten() {
            Some(Note::Restore { what: Restore::Image { image, shape, .. }, .. }) => _ = shapes.insert(image, shape),
            Some(Note::Restore { what: Restore::Texels { image, part }, .. }) => {
                _ = shapes.get(&image).map(|shape| shape.bytes_of(&part));
            }
            _ => {}
        }
        let was_in_snapshot = state.is_in_snapshot();
        state.observe(packet)?;
        if was_in_snapshot && !state.is_in_snapshot() {
            state.begin_usage();
        }
        Ok::<_, Damage>(())
    });
    let usage = state.end_usage();
    for selection in [state.select(None), state.select(Some(&usage))] {
        state.prelude(&selection, |_, _, _| Ok::<_, Damage>(())).unwrap();
        state.contents(&selection);
    }
}
