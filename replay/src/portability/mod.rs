//! Replay on a device or driver that is not the captured one. None of this runs on the captured one.
//!
//! [`fit`] surveys the trace, refuses it or changes the device's create info, and gives a [`Port`]. From then on an
//! [`Adapter`] changes each call that names a memory type, a place in memory or a queue family.

mod adapter;
mod aliases;
mod features;
mod homes;
mod memory;
mod memory_types;
mod needs;
mod ownership;
mod queues;
mod resources;
mod shaders;
mod survey;

#[rustfmt::skip]
mod generated {
    pub mod providers;
}

pub use adapter::Adapter;
pub use homes::Block;

use crate::call::Call;
use crate::report::{Result, Stop};
use crate::supervisor;
use crate::world::{Owner, World};
use ash::vk;
use foldhash::HashMap;
use needs::{Abilities, Gaps};
use std::ffi::CStr;
use std::path::PathBuf;
use std::rc::Rc;
use survey::Survey;
use vktape_driver::{Physical, addresses};
use vktape_format::api::slice;
use vktape_format::note::{AddressMethod, Traits};

/// Extensions that change nothing that a device computes, and that layers often supply.
const DISPENSABLE: [&CStr; 5] = [
    c"VK_EXT_debug_marker",
    c"VK_EXT_tooling_info",
    c"VK_EXT_frame_boundary",
    c"VK_EXT_device_fault",
    c"VK_EXT_validation_cache",
];

/// The vendor ids of lavapipe and SwiftShader.
const SOFTWARE_VENDORS: [u32; 2] = [0x1_0005, 0x1ae0];

#[derive(Default)]
pub struct Portability {
    pub trace: Option<PathBuf>,
    /// By thread, the captured device that its vkCreateDevice is on.
    pub noted: HashMap<u32, Traits>,
    /// Whether some device has a [`Port`], and whether one has a queue that stands for several.
    pub is_active: bool,
    pub shares_queues: bool,
    survey: Option<Rc<Survey>>,
}

/// How one live device stands for the captured one.
pub struct Port {
    pub memory: memory::Memory,
    queues: queues::Queues,
    ownership: ownership::Ownership,
    /// Whether device addresses must be the captured ones.
    pub keeps_addresses: bool,
    /// Whether the captured driver ran on the processor.
    pub was_software: bool,
}

fn say_adapted(world: &mut World, what: impl std::fmt::Display) {
    world.say_once(format_args!("adapted: {what}"));
}

/// Says which indices changed, as in `memory type 0 is 3, 2 is 1`.
fn say_renumbered(world: &mut World, what: &str, live: impl Iterator<Item = (u32, u32)>) {
    let changed: Vec<_> = live.filter(|(from, to)| from != to).map(|(from, to)| format!("{from} is {to}")).collect();
    if !changed.is_empty() {
        say_adapted(world, format_args!("{what} {} here", changed.join(", ")));
    }
}

fn survey(world: &mut World) -> Result<Rc<Survey>> {
    if let Some(survey) = &world.portability.survey {
        return Ok(survey.clone());
    }
    let survey = Rc::new(supervisor::unwatched(|| Survey::of(world))?);
    Ok(world.portability.survey.insert(survey).clone())
}

/// Changes `info` into one that `physical` takes, or says all that it lacks. Gives no port for the captured device.
///
/// # Safety
/// `info` and what it points at are decoded, and writable.
pub unsafe fn fit(
    world: &mut World,
    instance: usize,
    physical: &Physical,
    info: &mut vk::DeviceCreateInfo,
    call: &Call,
    method: AddressMethod,
) -> Result<Option<Box<Port>>> {
    // SAFETY: the caller's promise.
    let asked = unsafe { slice(info.pp_enabled_extension_names, info.enabled_extension_count) };
    // SAFETY: as above.
    let asked: Vec<_> = asked.iter().map(|&name| unsafe { CStr::from_ptr(name) }).collect();
    let (kept, mut dropped): (Vec<&CStr>, Vec<_>) = asked.iter().partition(|name| physical.has(name));
    let pointers: Vec<_> = kept.iter().map(|name| name.as_ptr()).collect();
    (info.pp_enabled_extension_names, info.enabled_extension_count) = (call.editor.keep(&pointers), kept.len() as u32);
    dropped.retain(|name| !DISPENSABLE.contains(name));

    let live = physical.traits();
    let captured = world.portability.noted.remove(&call.thread).unwrap_or_else(|| live.clone());
    if captured == live && dropped.is_empty() {
        return Ok(None);
    }
    world.portability.is_active = true;
    let survey = survey(world)?;
    let Owner::Instance(instance) = &world.owners[instance] else { return Ok(None) };
    let version = |traits: &Traits| traits.api_version.min(instance.api_version);
    let mut abilities = Abilities::new(version(&captured), version(&live), physical);
    asked.iter().for_each(|name| abilities.add(&name.to_string_lossy(), !dropped.contains(name)));
    // SAFETY: the caller's promise.
    let switched_off = unsafe { features::fit(physical, info, &call.editor, &mut abilities) };

    let mut gaps = Gaps::default();
    abilities.check(&survey, &mut gaps);
    needs::check_formats(&instance.ash, physical, &survey, &mut gaps);
    needs::check_limits(&captured, physical, &survey, &mut gaps);
    // Another driver's opaque capture addresses mean nothing here.
    let is_repeatable =
        addresses::supports(physical, method) && (method != AddressMethod::Features || captured == live);
    if let Some(first) = survey.address_use.as_ref().filter(|_| !is_repeatable) {
        gaps.add("the captured device addresses".into(), &first.0, first.1);
    }
    // SAFETY: the caller's promise.
    let queues = unsafe { queues::Queues::fit(&captured, physical, info, call, &mut gaps) };
    gaps.into_result()?;

    let memory = memory::Memory::new(&captured, &live, survey.clone());
    say_renumbered(
        world,
        "memory type",
        survey.memory_types.iter().filter_map(|&ty| Some((ty, memory.live_type(ty)?))),
    );
    say_renumbered(world, "queue family", queues.families.iter().map(|(&from, &to)| (from, to)));
    if queues.is_shared {
        world.portability.shares_queues = true;
        say_adapted(world, "several of the program's queues are one queue here");
    }
    let dropped: Vec<_> = dropped.iter().map(|name| name.to_string_lossy()).collect();
    for (kind, names) in [("extensions", dropped.join(", ")), ("features", switched_off.join(", "))] {
        if !names.is_empty() {
            say_adapted(world, format_args!("this device lacks {kind} that the trace shows no need of: {names}"));
        }
    }
    let was_software =
        world.captured_gpus.values().any(|gpu| gpu.name == captured.name && SOFTWARE_VENDORS.contains(&gpu.vendor_id));
    let keeps_addresses = survey.address_use.is_some();
    Ok(Some(Box::new(Port { memory, queues, ownership: Default::default(), keeps_addresses, was_software })))
}

fn lacks(what: impl std::fmt::Display) -> Stop {
    Stop::unsupported(format_args!("this device lacks {what}"))
}
