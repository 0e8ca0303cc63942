//! The vktape trace format. This crate never calls a Vulkan driver.
//!
//! A call travels [`codec::encode`] → [`journal`] → [`file`] → [`read`], and from there to [`codec::visit`] to be
//! printed or to [`codec::decode`] to be replayed. [`objects`] gives handles their ids on the way.
//!
//! ```no_run
//! use vktape_format::{PacketKind, Reader};
//!
//! let mut reader = Reader::open("game.vktape".as_ref())?;
//! while let Some(packet) = reader.next_packet()? {
//!     if let (PacketKind::Input, Some(command)) = (packet.kind, packet.command) {
//!         println!("{} {} on thread {}", packet.id, command.name, packet.thread);
//!     }
//! }
//! # Ok::<(), vktape_format::TraceError>(())
//! ```

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("vktape needs 64-bit little-endian Linux");

pub mod actions;
pub mod api;
pub mod backlog;
pub mod calls;
pub mod codec;
pub mod compare;
pub mod compress;
pub mod control;
pub mod copy;
pub mod crash;
mod error;
pub mod file;
pub mod filter;
mod index;
pub mod intervals;
pub mod journal;
pub mod limits;
pub mod memory;
pub mod note;
pub mod objects;
pub mod ranges;
pub mod read;
pub mod recording;
pub mod schema;
pub mod settings;
pub mod shaders;
pub mod snapshot;
pub mod state;
pub mod submits;
pub mod summary;
mod writer;

pub use error::{Damage, TraceError};
pub use file::packet::PacketKind;
pub use read::{Packet, Reader};
pub use writer::Writer;
