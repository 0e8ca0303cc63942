//! Calls commands with seeded arguments, for the null driver: `programs every-command LAYER DRIVER NAME...`.
//!
//! It prints a line of JSON on each call, `{call, args, result, outputs, made}`. A marker call comes before each, and
//! after the last.

mod loader;

use crate::kit::*;
use ash::vk::{self, Handle, ObjectType};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use vktape_arguments::seeded::{self, Unseen};
use vktape_arguments::{MARKER, describe};
use vktape_format::api::{EXTENSIONS, Facts, Flow, Name, ObjectKind, Role, Type};

programs![every_command, every_extension, ask_about_format];

/// Calls whose replay depends on a semaphore that has reached the value in question.
const TIMELINE_WAITS: [&str; 2] = ["vkWaitSemaphores", "vkGetSemaphoreCounterValue"];

struct Caller {
    gpu: loader::Gpu,
    markers: vk::CommandBuffer,
    /// The command that is being tried. Other calls only make its objects.
    subject: Cell<&'static str>,
    facts: Facts,
    unseen: Unseen,
    imports: Cell<u32>,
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
            ObjectType::INSTANCE if self.subject.get() != "vkDestroyInstance" => return self.gpu.instance,
            ObjectType::PHYSICAL_DEVICE => return self.gpu.physical,
            ObjectType::DEVICE if self.subject.get() != "vkDestroyDevice" => return self.gpu.device.handle().as_raw(),
            ObjectType::QUEUE => return self.gpu.queue,
            _ => {}
        }
        if let Some(&object) = self.objects.borrow().get(&kind) {
            return object;
        }
        // What is needed to make an object of its own kind is null, as is every other render pass.
        self.objects.borrow_mut().insert(kind, 0);
        let makes_it = |name: &Name| {
            let (info, is_output) = (name.command(), |flow| flow == Flow::Out);
            matches!(info.role, Role::Create(_) | Role::Fetch(_))
                && info.parameters.iter().any(|p| is_output(p.flow) && p.ty == Type::Handle(kind))
        };
        let exposed = Name::all().filter(|name| !name.command().hidden).find(makes_it);
        let is_for_hidden = Name::find(self.subject.get()).unwrap().command().hidden;
        let maker = exposed.or_else(|| Name::all().find(makes_it).filter(|_| is_for_hidden));
        // The chains that have yet to be seen are for the subject.
        let chains = self.needs_timeline().then_some("VkSemaphoreTypeCreateInfo");
        let unseen = self.unseen.0.replace(BTreeSet::from_iter(chains));
        // SAFETY: as for the rest of a program.
        let object = maker.map_or(0, |name| unsafe { self.handle_from(name) });
        self.unseen.0.replace(unseen);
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
            ("VkApplicationInfo", "apiVersion") => Some(vk::API_VERSION_1_3.into()),
            ("VkPresentInfoKHR", "pImageIndices") | ("VkBindImageMemorySwapchainInfoKHR", "imageIndex") => Some(1),
            ("VkSemaphoreTypeCreateInfo", "semaphoreType") if self.needs_timeline() => Some(1),
            ("VkSemaphoreTypeCreateInfo", "initialValue") if self.needs_timeline() => Some(u64::MAX),
            ("vkGetQueryPoolResults", "flags") => Some(vk::QueryResultFlags::WAIT.as_raw().into()),
            ("VkFenceGetFdInfoKHR" | "VkSemaphoreGetFdInfoKHR", "handleType") => Some(1),
            // Every other import is of the program's own export.
            ("VkImportFenceFdInfoKHR", "fd") => self.exported("vkGetFenceFdKHR"),
            ("VkImportSemaphoreFdInfoKHR", "fd") => self.exported("vkGetSemaphoreFdKHR"),
            ("VkCommandBufferAllocateInfo", "level") => Some(1),
            ("VkGraphicsPipelineCreateInfo" | "VkCommandBufferInheritanceInfo", "renderPass") => {
                Some(0).filter(|_| self.seeds.get().is_multiple_of(2))
            }
            _ => None,
        }
    }
}

impl Caller {
    fn needs_timeline(&self) -> bool {
        TIMELINE_WAITS.contains(&self.subject.get())
    }

    fn exported(&self, command: &str) -> Option<u64> {
        self.imports.replace(self.imports.get() + 1).is_multiple_of(2).then_some(())?;
        // SAFETY: as for the rest of a program.
        let (line, _) = unsafe { self.call(Name::find(command).unwrap()) };
        line["outputs"]["pFd"].as_str()?.strip_prefix("host:")?.parse().ok()
    }

    unsafe fn mark(&self) {
        self.gpu.device.cmd_set_stencil_reference(self.markers, vk::StencilFaceFlags::from_raw(MARKER), 0);
    }

    /// A call may ask only for a count.
    unsafe fn handle_from(&self, name: Name) -> u64 {
        (0..20).find_map(|_| self.call(name).1.first().copied()).expect("it gives a handle")
    }

    /// Gives the call's line, and the handles that it made.
    unsafe fn call(&self, name: Name) -> (Value, Vec<u64>) {
        let (command, info) = (name.command_id(), name.command());
        let args = seeded::call(command, self.seeds.replace(self.seeds.get() + 1), self);
        let sent = describe::inputs(command, args, &self.facts);
        self.mark();
        self.facts.before(command, args);
        let result = self.gpu.call(name, args);
        assert!(info.has_outputs_after(result), "{} failed with {}", info.name, result as i32);
        self.facts.after(command, args);
        let made: Vec<_> =
            describe::output_handles(command, args, &self.facts).into_iter().map(|(kind, at)| (kind, *at)).collect();
        let line = json!({
            "call": info.name,
            "args": sent,
            "result": info.returns.map(|ty| result & (u64::MAX >> (64 - 8 * ty.size()))),
            "outputs": describe::outputs(command, args, &self.facts),
            "made": made.iter().map(|&(kind, handle)| describe::handle(kind, handle)).collect::<Value>(),
        });
        println!("{line}");
        (line, made.into_iter().map(|pair| pair.1).collect())
    }
}

unsafe fn every_command() {
    let words: Vec<_> = std::env::args().skip(2).collect();
    let gpu = loader::Gpu::open(&words[0], &words[1]);
    let pool = gpu.device.create_command_pool(&Default::default(), None).unwrap();
    let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
    let markers = gpu.device.allocate_command_buffers(&one).unwrap()[0];
    let (subject, facts, unseen, imports, seeds, objects) = Default::default();
    let caller = Caller { gpu, markers, subject, facts, unseen, imports, seeds, objects };
    for name in words[2..].iter().map(|text| Name::find(text).unwrap()) {
        let info = name.command();
        caller.subject.set(info.name);
        // Each command gets every chain that it can have; its aliases need not.
        caller.unseen.0.replace(if name.text() == info.name { Unseen::default().0.take() } else { BTreeSet::new() });
        let is_deep = info.parameters.iter().any(|field| matches!(field.ty, Type::Struct(_)) || field.flow != Flow::In);
        Unseen::exhaust(if info.name.ends_with("Pipelines") { 30 } else { 1 + u64::from(is_deep) * 2 }, || {
            caller.objects.borrow_mut().clear();
            // Replay waits only if there is work to wait for.
            if info.name.starts_with("vkWaitForPresent") {
                caller.call(Name::find("vkQueueSubmit").unwrap());
            }
            caller.unseen.strike(&caller.call(name).0["args"])
        });
    }
    caller.mark();
}

/// Prints `[name, is listed, can be enabled]` for each extension that the layer is to hide, and for one that it is not.
unsafe fn every_extension() {
    let instance = ENTRY.create_instance(&Default::default(), None).unwrap();
    let physical = instance.enumerate_physical_devices().unwrap()[0];
    let listed = instance.enumerate_device_extension_properties(physical).unwrap();
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    for (name, _) in EXTENSIONS.iter().filter(|(name, why)| why.is_some() || *name == "VK_EXT_multi_draw") {
        let text = std::ffi::CString::new(*name).unwrap();
        let names = [text.as_ptr()];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        let is_enabled =
            instance.create_device(physical, &info, None).map(|device| device.destroy_device(None)).is_ok();
        let is_listed = listed.iter().any(|one| one.extension_name_as_c_str() == Ok(&text));
        println!("{}", json!([name, is_listed, is_enabled]));
    }
    instance.destroy_instance(None);
}

unsafe fn ask_about_format() {
    let instance = ENTRY.create_instance(&Default::default(), None).unwrap();
    let physical = instance.enumerate_physical_devices().unwrap()[0];
    _ = instance.get_physical_device_format_properties(physical, vk::Format::R8_SINT);
    instance.destroy_instance(None);
}
