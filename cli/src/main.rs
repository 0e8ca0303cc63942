//! Captures and replays Vulkan programs.
fn main() {}
