//! What `scripts/bench` times: `workloads NAME THREADS SCALE [system|device]`. The last is the kind of mapped memory.

// As in the test programs, the one safety argument is valid usage.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

#[macro_use]
#[path = "../spirv.rs"]
mod spirv;
#[allow(dead_code, unused_imports)]
#[path = "../kit/mod.rs"]
mod kit;

mod mapped;
mod threaded;

use ash::vk::MemoryPropertyFlags as Memory;

fn usage() -> ! {
    eprintln!("usage: workloads calls|pipelines|scatter|stream THREADS SCALE [system|device]");
    std::process::exit(2)
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, threads, scale, rest @ ..] = &arguments[..] else { usage() };
    let (Ok(threads @ 1..), Ok(scale @ 1..)) = (threads.parse(), scale.parse()) else { usage() };
    let memory = match rest.first().map(String::as_str) {
        None | Some("system") => Memory::empty(),
        Some("device") => Memory::DEVICE_LOCAL,
        Some(_) => usage(),
    };
    // SAFETY: see the top of this file.
    unsafe {
        match name.as_str() {
            "calls" => threaded::calls(threads, scale),
            "pipelines" => threaded::pipelines(threads, scale),
            "scatter" => mapped::scatter(memory, scale),
            "stream" => mapped::stream(memory, scale),
            _ => usage(),
        }
    }
}
