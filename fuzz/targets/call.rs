//! Any bytes as the Input or the Output of any command. A trace reaches only the commands in its schema.

#![no_main]

use std::sync::LazyLock;
use vktape_format::api::{NAMES, Name};
use vktape_format::codec::{CodecError, visit};
use vktape_format::schema::Schema;

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::native);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&index, payload)) = bytes.split_first_chunk() else { return };
    let name = Name(u16::from_le_bytes(index) % NAMES.len() as u16);
    let (schema, mut handles) = (&*SCHEMA, Vec::new());
    let command = schema.command(name.0).unwrap();
    let _ = visit::outputs(schema, command, payload, &mut handles);
    let _ = visit::input(schema, command, payload, true, &mut handles);
    let printed = visit::input(schema, command, payload, false, &mut handles);
    // The two count depth in different ways.
    if vktape_fuzz::decode(name, payload).is_ok() && !matches!(printed, Err(CodecError::Limit(_))) {
        assert_eq!(printed, Ok(()), "{} can be replayed and not printed", name.text());
    }
});
