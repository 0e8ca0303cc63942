//! What the fuzz targets assert, beyond the absence of panics, hangs and bad memory accesses.

use std::io::{self, Write};
use vktape_format::api::{Facts, Name, ObjectKind};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::{CallPlan, CodecError};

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
