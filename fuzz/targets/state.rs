//! Any bytes as a trace file, through its snapshots and the state from which a trimmed trace is made.

#![no_main]

use vktape_format::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(reader) = Reader::from_bytes(bytes.to_vec()) {
        vktape_fuzz::snapshots(reader);
    }
});
