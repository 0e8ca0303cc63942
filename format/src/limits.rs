//! Bounds on what a trace may hold. They lie well above real use, and keep a hostile file from exhausting a reader.

/// The payload of one packet.
pub const PACKET_BYTES: usize = 256 << 20;
/// The native memory of one decoded call, outputs included.
pub const DECODED_CALL_BYTES: usize = 512 << 20;
/// One record of the file, stored or decompressed.
pub const RECORD_BYTES: usize = 4 << 20;
/// What a reader holds while it waits for a watermark.
pub const PENDING_BYTES: usize = 384 << 20;
/// Threads with packets that wait for a watermark.
pub const PENDING_THREADS: usize = 1 << 16;
/// All the schema records of a trace, decompressed.
pub const SCHEMA_BYTES: usize = 8 << 20;
/// The structs in one pNext chain.
pub const CHAIN_LENGTH: usize = 1024;
/// Structs inside structs.
pub const DEPTH: usize = 32;
/// The plain bytes of one struct.
pub const HEAD_BYTES: usize = 1 << 16;
/// The room for structs in one output array, at replay.
pub const OUTPUT_STRUCTS: usize = 1 << 16;
/// The handles in one Input or Output.
pub const HANDLES: usize = 1 << 22;
/// A report shows a finished call without its arguments if they take more than this.
pub const EXCERPT_BYTES: usize = 256 << 10;
/// A report cuts a debug name or a label at this length.
pub const NAME_BYTES: usize = 1024;
