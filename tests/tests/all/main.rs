//! The end-to-end tests, in one binary with a module for each topic. `vktape_tests` says how to write one.

#[macro_use]
mod faithful;

mod bulk;
mod cli;
mod codec;
mod descriptors;
mod device_loss;
mod doubles;
mod draws;
mod ecosystem;
mod edit;
mod every_command;
mod failures;
mod golden;
mod hidden_data;
mod ignored;
mod kill;
mod layouts;
mod lifetime;
mod memory;
mod opaque;
mod order;
mod partial;
mod pipelines;
mod portability;
mod real_programs;
mod replay_flags;
mod swapchains;
mod threads;
mod unwritable;
mod verify;
