//! The vktape trace format, and queries on traces. This crate never calls a Vulkan driver.
//!
//! ```no_run
//! use vktape_format::{Query, Trace};
//!
//! let trace = Trace::open("game.vktape")?;
//! trace.calls(&Query::default().frames(10..=20).command("vkCreateBuffer"), |call| {
//!     let size = call.arguments()["pCreateInfo"]["size"].number();
//!     println!("call {} on thread {} made {size} bytes", call.id, call.thread);
//! })?;
//! for command in trace.statistics()?.commands {
//!     println!("{} took {} ns", command.name, command.total_ns);
//! }
//! # Ok::<(), vktape_format::query::QueryError>(())
//! ```
//!
//! | For | Use |
//! |---|---|
//! | Calls by frame, thread, command, object and time | [`Trace::calls`] and [`Query`] |
//! | A trace that is still growing | [`Trace::follow`] |
//! | Counts, times and sizes | [`Trace::summary`] and [`Trace::statistics`] |
//! | A timeline, and the links between calls | [`Trace::spans`] and [`spans`] |
//! | Why a program died | [`crash::Report`] |
//! | Packets | [`Reader`] and [`Writer`] |
//!
//! Later releases keep those working, and may add members and variants. The other modules are public for vktape's own
//! crates, and may change.
//!
//! A call travels [`codec::encode`] → [`journal`] → [`mod@file`] → [`read`], and from there to [`codec::visit`] to be
//! printed or to [`codec::decode`] to be replayed. [`objects`] gives handles their ids on the way.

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
pub mod query;
pub mod ranges;
pub mod read;
pub mod recording;
pub mod schema;
pub mod settings;
pub mod shaders;
pub mod snapshot;
pub mod spans;
pub mod state;
pub mod statistics;
pub mod submits;
pub mod summary;
mod writer;

pub use error::{Damage, TraceError};
pub use file::packet::PacketKind;
pub use query::{Query, Trace};
pub use read::{Packet, Reader};
pub use writer::Writer;
