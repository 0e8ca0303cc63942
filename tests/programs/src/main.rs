//! Small Vulkan programs, one for each behaviour: `programs NAME [ARG...]`. With no name it lists them.
//!
//! To add one, write an `unsafe fn` in a topic's module and name it in that module's `programs!`. Most hand their
//! results to [`kit::Gpu::expect`]; they then check themselves, and leave a picture that a replay must reproduce.

// A program is raw Vulkan from end to end. Its one safety argument is valid usage, which the validation layer checks.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

/// Declares a module's programs. Each is named for its function, with dashes.
macro_rules! programs {
    ($($name:ident),* $(,)?) => {
        pub const PROGRAMS: &[crate::Program] = &[$((stringify!($name), $name)),*];
    };
}

#[macro_use]
mod spirv;

mod kit;

mod bulk;
mod crashes;
mod descriptors;
mod device_writes;
mod ecosystem;
mod every_command;
mod fills;
mod frames;
mod hidden_data;
mod ignored;
mod lifetime;
mod memory;
mod opaque;
mod pipelines;
mod polling;
mod portability;
mod swapchains;
mod threads;
mod tiles;
mod tools;

type Program = (&'static str, unsafe fn());

const TOPICS: &[&[Program]] = &[
    bulk::PROGRAMS,
    crashes::PROGRAMS,
    descriptors::PROGRAMS,
    device_writes::PROGRAMS,
    ecosystem::PROGRAMS,
    every_command::PROGRAMS,
    frames::PROGRAMS,
    fills::PROGRAMS,
    hidden_data::PROGRAMS,
    ignored::PROGRAMS,
    lifetime::PROGRAMS,
    memory::PROGRAMS,
    opaque::addresses::PROGRAMS,
    opaque::descriptor_buffers::PROGRAMS,
    opaque::descriptor_heaps::PROGRAMS,
    opaque::generated::PROGRAMS,
    opaque::rays::PROGRAMS,
    pipelines::PROGRAMS,
    polling::PROGRAMS,
    portability::PROGRAMS,
    swapchains::PROGRAMS,
    threads::PROGRAMS,
    tiles::PROGRAMS,
    tools::PROGRAMS,
];

fn main() {
    let mut programs = TOPICS.iter().copied().flatten().map(|(name, run)| (name.replace('_', "-"), run));
    let Some(wanted) = std::env::args().nth(1) else {
        return programs.for_each(|(name, _)| println!("{name}"));
    };
    let (_, run) = programs.find(|(name, _)| *name == wanted).expect("there is no such program");
    // SAFETY: see the top of this file.
    unsafe { run() }
}
