//! What the layer and the replayer both do to a driver, so that the two cannot drift apart.

pub mod addresses;
pub mod contents;
mod edit;
mod footprint;
mod functions;
mod gpu;
mod physical;
pub mod readback;
mod results;
pub mod snapshot;
pub mod submits;
mod watch;

pub use edit::Editor;
pub use functions::{Functions, dispatched_on, is_device_level, is_instance_level};
pub use gpu::{Gpu, HostBuffer, Job, SetLoaderData};
pub use physical::{Physical, enables};
pub use results::{as_not_deferred, is_repeatable};
pub use vktape_format::intervals::Intervals;
pub use watch::Watch;
