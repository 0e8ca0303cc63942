//! `vktape doctor`: what capture and replay will find on this machine, and how to mend what is wrong.

use crate::capture::Environment;
use crate::install::{self, library};
use crate::message::print;
use crate::status::{Failure, Outcome};
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};
use vktape_format::journal::clock::Source;
use vktape_format::settings::{Choice, MemoryTracking, variable};
use vktape_json::findings::{self, Finding, Findings};
use vktape_json::manifest::Manifest;
use vktape_json::words;
use vktape_replay::machine::{Machine, has_write_watch};

/// The status when capture or replay cannot work.
const UNWELL: u8 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Load the drivers and describe the machine, for the parent process
    #[arg(long, hide = true)]
    inspect: bool,
}

/// Inspects in a child, which a driver may crash.
fn inspect(prepare: impl FnOnce(&mut Command)) -> Result<Output, Failure> {
    let executable = install::executable()?;
    let mut command = Command::new(&executable);
    prepare(command.args(["doctor", "--inspect"]).env("VK_LOADER_DEBUG", "error"));
    command.output().map_err(|error| Failure::cannot("start", &executable, error))
}

/// Why a child got nowhere, in its own first words.
fn complaint(child: &Output) -> String {
    let said = String::from_utf8_lossy(&child.stderr);
    let line = said.lines().next().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let status = (!child.status.success()).then(|| child.status.to_string());
    status.into_iter().chain(line).map(|part| format!(" ({part})")).collect()
}

fn vulkan(machine: &Machine, child: &Output, all: &mut Findings) {
    let Some((version, file)) = &machine.loader else {
        return all
            .add("loader", Finding::problem("libvulkan.so.1 cannot be loaded", "install it: libvulkan1 on Debian"));
    };
    all.add("loader", Finding::ok(format!("{} from {file}", words::version(*version))));
    for (index, gpu) in machine.gpus.iter().enumerate() {
        let version = words::version(gpu.api_version);
        all.add("driver", Finding::ok(format!("GPU {index}: {}, {}, Vulkan {version}", gpu.name, gpu.driver)));
    }
    if machine.gpus.is_empty() {
        let fix = match ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].iter().find(|name| env::var_os(name).is_some()) {
            Some(name) => format!("correct or unset {name}"),
            None => "install your GPU's driver, or mesa-vulkan-drivers for one that needs no GPU".into(),
        };
        all.add("driver", Finding::problem(format!("no driver has a device{}", complaint(child)), fix));
    }
    all.add(
        "validation",
        match machine.has_validation {
            true => Finding::ok("the Khronos layer is there"),
            false => Finding::note("the Khronos layer is missing", "for --validate, install vulkan-validationlayers"),
        },
    );
    all.add("display", display(machine));
}

fn display(machine: &Machine) -> Finding {
    let named =
        ["WAYLAND_DISPLAY", "DISPLAY"].into_iter().find(|name| env::var_os(name).is_some_and(|is| !is.is_empty()));
    match (&machine.display, named) {
        (Some((surface, true)), _) => Finding::ok(if surface.contains("wayland") { "Wayland" } else { "X11" }),
        (Some((surface, false)), _) => Finding::note(
            format!("no driver has {surface}, so replays are headless"),
            "use another driver, or unset WAYLAND_DISPLAY to use X11",
        ),
        (None, Some(name)) => Finding::note(
            format!("{name} is set and no window can be opened there, so replays are headless"),
            "check that its server runs, and install libxkbcommon-x11-0, libxcursor1, libxi6 and libx11-xcb1",
        ),
        (None, None) => {
            Finding::note("there is none, so replays are headless", "for a window, set DISPLAY or WAYLAND_DISPLAY")
        }
    }
}

/// Captures a child as `vktape capture` would.
fn trial_capture() -> Result<Finding, Failure> {
    if env::var_os(variable::DISABLE).is_some_and(|value| !value.is_empty()) {
        return Ok(Finding::problem("it is switched off", format!("unset {}", variable::DISABLE)));
    }
    let (environment, own_name) = (Environment::new()?, install::executable()?);
    let trace = environment.reports().join("trial.vktape");
    let child = inspect(|command| {
        environment.apply(command);
        command.env(variable::FILE, &trace).env(variable::PROCESS, own_name);
    })?;
    let said = String::from_utf8_lossy(&child.stderr);
    Ok(match said.lines().find_map(|line| line.strip_prefix("vktape: ")) {
        _ if !child.status.success() || !trace.exists() => Finding::problem(
            format!("a trial capture failed{}", complaint(&child)),
            "check VK_LOADER_LAYERS_DISABLE; `VK_LOADER_DEBUG=layer vktape capture -- vulkaninfo` shows more",
        ),
        Some(warning) => Finding::note(format!("a trial capture works, and says: {warning}"), "correct that setting"),
        None => Finding::ok("a trial capture works"),
    })
}

fn registration() -> Finding {
    const FIX: &str = "run `vktape install`";
    let found: Vec<_> = Manifest::BOTH.into_iter().filter_map(Manifest::installed).collect();
    let wrong = |library: &Path| if library.is_file() { "the layer of another vktape" } else { "a layer that is gone" };
    match (&found[..], found.iter().find(|one| !library::is_at(&one.library))) {
        (_, Some(one)) => Finding::problem(format!("{} names {}", one.manifest.display(), wrong(&one.library)), FIX),
        ([], _) => Finding::note("not registered, so only `vktape capture` can switch the layer on", FIX),
        ([one], _) => Finding::problem(format!("{} is there without its twin", one.manifest.display()), FIX),
        ([.., implicit], _) => Finding::ok(format!("registered by {}", implicit.manifest.display())),
    }
}

fn memory_watch() -> Finding {
    const SLOW: &str = "all mapped memory is compared at each submit, which is slower";
    if env::var(variable::MEMORY).is_ok_and(|text| MemoryTracking::parse(&text) == Ok(MemoryTracking::Compare)) {
        return Finding::note(SLOW, format!("unset {}", variable::MEMORY));
    }
    if has_write_watch() {
        return Finding::ok("the kernel's write watch");
    }
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let fix = format!("use Linux 6.7 or later (this is {}), and let a container call userfaultfd", kernel.trim());
    Finding::note(format!("no write watch: {SLOW}"), fix)
}

fn clock() -> Finding {
    match Source::best() {
        Source::Tsc => Finding::ok("the time stamp counter"),
        Source::Monotonic => Finding::ok("the monotonic clock"),
        Source::Counter => Finding::note(
            "a shared counter, which slows a capture of many threads",
            "choose a finer clock source in /sys/devices/system/clocksource",
        ),
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    if arguments.inspect {
        return print(format!("\n{}\n", serde_json::to_string(&Machine::inspect()).map_err(Failure::new)?));
    }
    let mut all = Findings::default();
    let child = inspect(|command| _ = command.env(variable::DISABLE, "1"))?;
    // Drivers and layers may print too.
    let said = String::from_utf8_lossy(&child.stdout);
    let machine = said.lines().find_map(|line| serde_json::from_str::<Machine>(line).ok());
    match &machine {
        Some(machine) => vulkan(machine, &child, &mut all),
        None => all.add(
            "driver",
            Finding::problem(
                format!("loading the drivers and layers ends the process{}", complaint(&child)),
                "set VK_DRIVER_FILES to one manifest at a time to find the bad one",
            ),
        ),
    }
    if machine.is_some_and(|machine| !machine.gpus.is_empty()) {
        let finding = trial_capture();
        all.add("layer", finding.unwrap_or_else(|failure| Finding::problem(failure.text, "check TMPDIR and HOME")));
    }
    all.add("install", registration());
    all.add("memory", memory_watch());
    all.add("clock", clock());
    let status = print(if arguments.json { findings::json(&all) } else { findings::text(&all) })?;
    Ok(if all.has_problem() { UNWELL } else { status })
}
