//! Calls commands with seeded arguments, for the null driver. It prints a line of JSON on each: `{call, args, made}`.
//!
//! The arguments name the commands. A marker call that has the line's index comes before each.

use crate::kit::*;
use ash::vk::{self, Handle, ObjectType};
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::CString;
use vktape_arguments::seeded::{self, Unseen};
use vktape_arguments::{MARKER, describe};
use vktape_format::api::{COMMANDS, Facts, Flow, Name, ObjectKind, Role, Type};

programs![every_command];

struct Caller {
    gpu: Gpu,
    markers: vk::CommandBuffer,
    names: Vec<Name>,
    facts: Facts,
    unseen: Unseen,
    lines: Cell<u32>,
    seeds: Cell<u64>,
    /// Each call gets objects of its own, so that none depends on what another did to them.
    objects: RefCell<HashMap<ObjectKind, u64>>,
}

impl seeded::Source for Caller {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn unseen(&self) -> &Unseen {
        &self.unseen
    }

    fn object(&self, kind: ObjectKind) -> u64 {
        match ObjectType::from_raw(kind) {
            ObjectType::INSTANCE => return self.gpu.instance.handle().as_raw(),
            ObjectType::PHYSICAL_DEVICE => return self.gpu.physical.as_raw(),
            ObjectType::DEVICE => return self.gpu.handle().as_raw(),
            ObjectType::QUEUE => return self.gpu.queues[0].lock().as_raw(),
            _ => {}
        }
        if let Some(&object) = self.objects.borrow().get(&kind) {
            return object;
        }
        // What is needed to make an object of its own kind is null, as is every other render pass.
        self.objects.borrow_mut().insert(kind, 0);
        let makes_it = |name: &&Name| {
            let (info, is_output) = (name.command(), |flow| flow == Flow::Out);
            matches!(info.role, Role::Create(_))
                && info.parameters.iter().any(|p| is_output(p.flow) && p.ty == Type::Handle(kind))
        };
        let maker = self.names.iter().find(makes_it);
        // SAFETY: as for the rest of a program.
        let object = maker.and_then(|&name| unsafe { self.call(name) }.1.first().copied()).unwrap_or(0);
        self.objects.borrow_mut().insert(kind, object);
        object
    }

    /// The values that the loader, the layer or the replayer acts on.
    fn fixed(&self, holder: &str, field: &str) -> Option<u64> {
        match (holder, field) {
            (_, "enabledExtensionCount" | "enabledLayerCount" | "queueFamilyIndex" | "queueIndex") => Some(0),
            ("VkDeviceCreateInfo", "queueCreateInfoCount") | ("VkDeviceQueueCreateInfo", "queueCount") => Some(1),
            ("VkMemoryAllocateInfo", "allocationSize") => Some(4096),
            ("VkMemoryAllocateInfo", "memoryTypeIndex") => Some(1),
            ("vkMapMemory" | "VkMemoryMapInfo" | "VkMappedMemoryRange", "offset" | "size") => Some(64),
            ("vkFreeCommandBuffers", "commandBufferCount") | ("vkFreeDescriptorSets", "descriptorSetCount") => Some(1),
            // Replay always compiles, and a library has little state.
            (_, "flags") if holder.contains("PipelineCreate") => {
                use vk::PipelineCreateFlags as Flags;
                Some(
                    (self.seeds.get() * 0x9e37)
                        & !u64::from((Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED | Flags::LIBRARY_KHR).as_raw()),
                )
            }
            ("VkCommandBufferAllocateInfo", "level") => Some(1),
            ("VkGraphicsPipelineCreateInfo" | "VkCommandBufferInheritanceInfo", "renderPass") => {
                Some(0).filter(|_| self.seeds.get().is_multiple_of(2))
            }
            _ => None,
        }
    }
}

impl Caller {
    /// Gives whether the call had a struct that none before had, and the handles that it made.
    unsafe fn call(&self, name: Name) -> (bool, Vec<u64>) {
        let (command, info, text) = (name.command_id(), name.command(), CString::new(name.text()).unwrap());
        let function = match info.parameters[0].name {
            "device" | "queue" | "commandBuffer" => {
                self.gpu.instance.get_device_proc_addr(self.gpu.handle(), text.as_ptr())
            }
            _ => ENTRY.get_instance_proc_addr(self.gpu.instance.handle(), text.as_ptr()),
        };
        let Some(function) = function else { return (false, Vec::new()) };
        let args = seeded::call(command, self.seeds.replace(self.seeds.get() + 1), self);
        let sent = describe::inputs(command, args, &self.facts);
        let index = self.lines.replace(self.lines.get() + 1);
        self.gpu.cmd_set_stencil_reference(self.markers, vk::StencilFaceFlags::from_raw(MARKER), index);
        self.facts.before(command, args);
        let result = (info.call)(function as _, args);
        assert!(info.has_outputs_after(result), "{} failed with {}", info.name, result as i32);
        self.facts.after(command, args);
        let made: Vec<_> =
            describe::output_handles(command, args, &self.facts).into_iter().map(|(kind, at)| (kind, *at)).collect();
        let handles: Vec<_> = made.iter().map(|&(kind, handle)| describe::handle(kind, handle)).collect();
        println!("{}", json!({ "call": COMMANDS[usize::from(command)].name, "args": sent, "made": handles }));
        (self.unseen.strike(&sent), made.into_iter().map(|pair| pair.1).collect())
    }
}

unsafe fn every_command() {
    let instance_extensions = vec![ash::ext::debug_utils::NAME, ash::nv::external_memory_capabilities::NAME];
    let gpu = Setup { instance_extensions, ..Setup::default() }.extension(ash::ext::debug_marker::NAME).open();
    let names = std::env::args().skip(2).map(|text| Name::find(&text).unwrap()).collect();
    let (markers, (facts, unseen, lines, seeds, objects)) =
        (gpu.command_buffer(vk::CommandBufferLevel::PRIMARY).1, Default::default());
    let caller = Caller { gpu, markers, names, facts, unseen, lines, seeds, objects };
    for &name in &caller.names {
        let has_chains = name.command().parameters.iter().any(|field| matches!(field.ty, Type::Struct(_)));
        Unseen::exhaust(if name.text().ends_with("Pipelines") { 30 } else { 1 + u64::from(has_chains) * 2 }, || {
            caller.objects.borrow_mut().clear();
            caller.call(name).0
        });
    }
    std::mem::forget(caller);
}
