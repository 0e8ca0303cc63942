//! The harness of the end-to-end tests. A test takes a [`Rig`], runs things in it, and asserts on what comes out:
//!
//! ```text
//! let rig = Rig::lavapipe().fault("lose-device:vkCmdDispatch,groupCountX=23");
//! rig.capture("--breadcrumbs", "programs dispatches").exits(9);
//! assert_eq!(rig.run("vktape replay trace").exits(3).stdout, "");
//! ```
//!
//! The programs are in `programs/`; the null driver, the fault layer and their orders are in `doubles/`.

mod build;
mod child;
mod display;
mod driver;
mod picture;
mod rig;

pub use build::{built, repository};
pub use child::{Finished, Job, Running};
pub use driver::missing;
pub use picture::Picture;
pub use rig::Rig;
