//! The Vulkan layer that captures a program.
//!
//! The loader gets entry points from [`loader`]. Each leads to [`call`], which writes the Input, goes down the chain
//! and writes the Output. The few commands that need more are in the table of [`hooks`].

mod breadcrumbs;
mod call;
mod control;
mod dispatch;
mod frames;
mod hooks;
mod loader;
mod memory;
mod recorder;
mod session;
mod settings;
mod threads;

/// Tells the user something, in one write, whatever has become of standard error.
fn say(message: impl std::fmt::Display) {
    let line = format!("vktape: {message}\n");
    // SAFETY: the line is readable.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
