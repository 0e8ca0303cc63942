//! A few bytes of a file cannot make the decoder prepare millions of output structs.

use vktape_format::api::abi::Args;
use vktape_format::api::{Facts, ObjectKind, args};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::{CallPlan, CodecError};
use vktape_format::limits::OUTPUT_STRUCTS;

struct NoObjects(Facts);

impl Resolver for NoObjects {
    fn resolve(&mut self, _: ObjectKind, _: u64, _: bool) -> u64 {
        0
    }

    fn facts(&self) -> &Facts {
        &self.0
    }
}

fn decode_with_room(count: usize) -> Result<(), CodecError> {
    let length = count + 1;
    let varint = [length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8];
    let payload = [&[0; 8][..], &[2], &(count as u32).to_le_bytes(), &varint].concat();
    let plan = CallPlan::of(args::vkEnumerateDeviceLayerProperties::ID);
    decode::input(plan, &payload, &Arena::default(), &mut NoObjects(Facts::default())).map(drop)
}

#[test]
fn the_room_in_an_output_array_is_limited() {
    assert_eq!(decode_with_room(OUTPUT_STRUCTS), Ok(()));
    assert_eq!(decode_with_room(OUTPUT_STRUCTS + 1), Err(CodecError::Limit("the structs of an output")));
}
