//! The `vktape` command: a module for each subcommand, which holds its arguments and its messages.

mod capture;
mod compress;
mod control;
mod crash;
mod diff;
mod doctor;
mod draft;
mod dump;
mod dump_call;
mod extract;
mod info;
mod install;
mod message;
mod progress;
mod reduce;
mod replay;
mod status;
mod test;
mod trim;
mod view;

use clap::Parser;
use std::process::ExitCode;

/// Captures Vulkan programs, explains their crashes, and replays them.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run a program and record its Vulkan calls
    Capture(capture::Arguments),
    /// Start, stop, save or look at a running capture
    Control(control::Arguments),
    /// Run a trace's calls again
    Replay(replay::Arguments),
    /// Summarise a trace
    Info(info::Arguments),
    /// Print a trace's calls
    Dump(dump::Arguments),
    /// Explore traces as a timeline in the browser
    View(view::Arguments),
    /// Explain how a trace's program died
    Crash(crash::Arguments),
    /// Find where two traces differ, or where two drivers do on one trace
    Diff(diff::Arguments),
    /// Write a trace's shaders to a folder
    Extract(extract::Arguments),
    /// Replay traces as regression tests
    Test(test::Arguments),
    /// Shrink a failing trace to the few calls that still fail in the same way
    Reduce(reduce::Arguments),
    /// Make a trace of some frames of another
    Trim(trim::Arguments),
    /// Copy a trace with another compression
    Compress(compress::Arguments),
    /// Register the layer, to capture a program that something else starts
    Install(install::Arguments),
    /// Remove what `install` registered
    Uninstall(install::Arguments),
    /// Check the loader, drivers, layer and display, and say how to mend what is wrong
    Doctor(doctor::Arguments),
}

fn main() -> ExitCode {
    status::exit_code(match Command::parse() {
        Command::Capture(arguments) => capture::run(arguments),
        Command::Control(arguments) => control::run(arguments),
        Command::Trim(arguments) => trim::run(arguments),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Info(arguments) => info::run(arguments),
        Command::Dump(arguments) => dump::run(arguments),
        Command::View(arguments) => view::run(arguments),
        Command::Crash(arguments) => crash::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Extract(arguments) => extract::run(arguments),
        Command::Test(arguments) => test::run(arguments),
        Command::Reduce(arguments) => reduce::run(arguments),
        Command::Compress(arguments) => compress::run(arguments),
        Command::Install(arguments) => install::install(arguments),
        Command::Uninstall(arguments) => install::uninstall(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
    })
}
