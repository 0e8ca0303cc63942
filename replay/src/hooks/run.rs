//! What happens to every call that takes the long way: its checks, its hooks, and the mapping of its new handles.

use super::{Before, When};
use crate::call::{Call, Stage};
use crate::device::Device;
use crate::report::{Result, Stop};
use crate::world::{Live, Owner, World};
use ash::vk::{self, ObjectType};
use std::ffi::c_void;
use vktape_format::Packet;
use vktape_format::api::abi::Word;
use vktape_format::api::{Facts, Name, ObjectKind, Role, args};
use vktape_format::codec::encode::{self, Buffer};
use vktape_format::codec::tree::Node;
use vktape_format::codec::visit;
use vktape_format::schema::Schema;

/// What a hook leaves to be done.
pub enum Next {
    Driver,
    Skip,
    /// The hook has had the driver do it, with this result.
    Did(vk::Result),
}

pub enum Step {
    Driver(*const c_void),
    Done(Option<u64>),
}

pub struct Context<'a> {
    pub world: &'a mut World,
    pub device: &'a mut Device,
    pub call: &'a mut Call,
    /// Missing for a call in which the program ended, and before one that starts at its Input.
    pub output: Option<&'a Packet<'a>>,
}

impl Context<'_> {
    /// The captured result as a word.
    pub fn captured_word(&self) -> Option<u64> {
        let output = self.output?;
        visit::result_word(output.schema, output.command?, output.payload).ok().flatten()
    }

    pub fn captured(&self) -> Option<vk::Result> {
        self.captured_word().map(vk::Result::from_word)
    }

    pub fn captured_outputs(&self) -> Node {
        self.output
            .and_then(|output| Node::of_outputs(output.schema, output.command?, output.payload).ok())
            .unwrap_or_default()
    }

    /// Makes the call here and now, for a hook with more to do right after it.
    pub unsafe fn call_driver(&mut self) -> Result<vk::Result> {
        let (name, function) = (self.call.rule.name, self.device.gpu.functions.get(self.call.rule.name));
        if function.is_null() {
            return Err(lacks_command());
        }
        // SAFETY: the function is this command's, and the decoder has made its arguments.
        let word = unsafe { (name.command().call)(function, self.call.decoded.args) };
        Ok(if name.command().returns_status { vk::Result::from_word(word) } else { vk::Result::SUCCESS })
    }
}

/// Labels and names often come from a layer that the replay does without.
pub fn is_dispensable(name: Name) -> bool {
    name.text().contains("Debug")
}

pub fn lacks_command() -> Stop {
    Stop::unsupported("this driver lacks the command")
}

fn device_of<'a>(world: &'a World, call: &Call) -> Option<&'a Device> {
    if let Owner::Device(device) = &world.owners[call.resolved.owner?] { Some(device) } else { None }
}

/// Checks a decoded call at its Input, and settles when it runs.
pub fn admit(world: &mut World, call: &mut Call, schema: &Schema) -> Result<()> {
    let info = call.rule.name.command();
    if call.resolved.owner.is_none() && !call.is::<args::vkCreateInstance>() {
        return Err(Stop::bad("its first handle names no live object"));
    }
    if let Some(name) = schema.foreign_structs().first() {
        return Err(Stop::bad(format_args!(
            "this version of vktape cannot replay {name}; use the version that made the trace, or a newer one"
        )));
    }
    if let Some(kind) = call
        .resolved
        .unknown
        .and_then(|kind| schema.handle(kind))
        .filter(|_| !matches!(call.rule.hook.before, Before::Skip))
    {
        world.say_once(format_args!(
            "{} names a {} that does not exist; it is replayed with a null handle",
            info.name, kind.name
        ));
    }
    if world.options.verify {
        world.latest_calls.insert(call.thread, (call.id, call.rule.name.text()));
    }
    if world.options.skipped_calls.contains(&call.id) && info.name.starts_with("vkCmd") {
        call.stage = Stage::Done(None);
    }
    if let Some(shaders) = &world.options.shaders {
        // SAFETY: the decoder has made the arguments, and the options last as long as the replay.
        unsafe { shaders.apply(call) };
    }
    if let Some(device) = device_of(world, call) {
        if call.rule.hook.claims.is_some_and(|applies| applies(device)) {
            call.when = When::Output;
        }
        // Replacing opaque values can take the use of every queue.
        if device.opaque.has_work() && call.rule.is_exclusive && call.when == When::Input {
            call.when = When::Inline;
        }
        if Facts::follows(call.command()) {
            // SAFETY: the decoder has made the arguments.
            unsafe { device.facts.before(call.command(), call.decoded.args) };
        }
    }
    Ok(())
}

pub fn before(world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<Step> {
    let (name, owner) = (call.rule.name, call.resolved.owner.unwrap_or(usize::MAX));
    // SAFETY: the table has each adapter for its own commands, and the decoder has made the arguments.
    if !unsafe { call.rule.hook.adapter.before(world, call, output) }? {
        return Ok(Step::Done(None));
    }
    // SAFETY: the table has each hook for its own commands, and the decoder has made the arguments.
    let next = unsafe {
        match call.rule.hook.before {
            Before::Skip => Next::Skip,
            Before::World(run) => run(world, call, output)?,
            Before::Device(run) => world
                .with_device(owner, |world, device| run(&mut Context { world, device, call, output }))
                .unwrap_or(Ok(Next::Skip))?,
            Before::Nothing if call.resolved.names_stand_in => Next::Skip,
            Before::Nothing if call.decoded.needs_host => {
                world.say_once(format_args!(
                    "{} is left out: it needs something that only the program had",
                    name.text()
                ));
                Next::Skip
            }
            Before::Nothing => Next::Driver,
        }
    };
    if world.probe.is_some() && matches!(next, Next::Driver) {
        // SAFETY: the decoder has made the arguments, and a probe has one thread.
        unsafe { crate::probe::intercept(world, call) }?;
    }
    match next {
        Next::Skip => Ok(Step::Done(None)),
        Next::Did(result) => Ok(Step::Done(Some(result.into_word()))),
        Next::Driver => match world.owners.get(owner).and_then(Owner::functions).map(|functions| functions.get(name)) {
            Some(function) if !function.is_null() => Ok(Step::Driver(function)),
            _ if is_dispensable(name) => Ok(Step::Done(None)),
            _ => Err(lacks_command()),
        },
    }
}

pub fn after(world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<()> {
    // SAFETY: as in `before`.
    unsafe { call.rule.hook.adapter.after(world, call, output) }?;
    if let (Some(run), Some(owner)) = (call.rule.hook.after, call.resolved.owner) {
        // SAFETY: as in `before`.
        let run = |world: &mut _, device: &mut _| unsafe { run(&mut Context { world, device, call, output }) };
        world.with_device(owner, run).transpose()?;
    }
    if let Some(device) = device_of(world, call).filter(|_| Facts::follows(call.command()) && call.has_succeeded()) {
        // SAFETY: the driver has written the outputs.
        unsafe { device.facts.after(call.command(), call.decoded.args) };
    }
    match output {
        Some(output) if matches!(call.rule.name.command().role, Role::Create(_) | Role::Fetch(_)) => {
            map_new_handles(world, call, output)
        }
        _ => Ok(()),
    }
}

pub fn handles_in(output: &Packet, payload: &[u8]) -> Result<Vec<(ObjectKind, u64)>> {
    let mut handles = Vec::new();
    if let Some(command) = output.command {
        visit::outputs(output.schema, command, payload, &mut handles).map_err(|error| output.damage(error))?;
    }
    Ok(handles)
}

/// The driver's outputs are encoded as the program's were, so the handles of the two stand in the same order.
fn map_new_handles(world: &mut World, call: &mut Call, output: &Packet) -> Result<()> {
    let live = match (call.produced.take(), call.stage) {
        (Some(chosen), _) => chosen,
        (None, Stage::Done(Some(result))) => {
            let none = Facts::default();
            let mut buffer = Buffer::new(device_of(world, call).map_or(&none, |device| &device.facts));
            // SAFETY: the driver has just returned from this call.
            unsafe { encode::output(call.rule.plan, call.decoded.args, result, &mut buffer) };
            handles_in(output, &buffer.bytes)?.into_iter().map(|(_, handle)| handle).collect()
        }
        _ => Vec::new(),
    };
    for (index, (kind, captured)) in
        handles_in(output, output.payload)?.into_iter().enumerate().filter(|(_, pair)| pair.1 != 0)
    {
        let is_owner = [ObjectType::INSTANCE, ObjectType::DEVICE].contains(&ObjectType::from_raw(kind));
        let owner = if is_owner { world.owners.len().checked_sub(1) } else { call.resolved.owner };
        let is_stand_in = ![ObjectType::INSTANCE, ObjectType::PHYSICAL_DEVICE, ObjectType::DEVICE]
            .contains(&ObjectType::from_raw(kind))
            && (kind == ObjectType::SWAPCHAIN_KHR.as_raw() || matches!(call.rule.hook.before, Before::Skip));
        let handle = if is_stand_in { Some(captured) } else { live.get(index).copied().filter(|&handle| handle != 0) };
        // An object that the driver did not make stays unknown, and whatever names it gets a null handle.
        if let (Some(handle), Some(owner)) = (handle, owner) {
            world.objects.produce(
                output.schema,
                &call.resolved.scope,
                kind,
                captured,
                Live { handle, owner: owner as u32, is_stand_in },
            );
        }
    }
    Ok(())
}
