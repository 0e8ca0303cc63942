//! What the tests put beneath a program. They share a library so that there is one link; each has its own exports.
//!
//! - [`null`] is a driver that draws nothing and logs what it receives.
//! - [`fault`] is a layer that makes a real driver misbehave.
//! - [`tap`], when preloaded, saves the frames that a software driver sends to the X server.
//!
//! The first two take [`orders`].

// Arguments keep their Vulkan names.
#![allow(non_snake_case)]

mod batches;
mod call;
mod fault;
mod null;
mod orders;
mod tap;
