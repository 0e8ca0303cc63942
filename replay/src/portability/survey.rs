//! A pass over the trace, ahead of the replay, that finds what it asks of a device.

use super::aliases::Aliases;
use super::shaders::{Declared, HEAD_WORDS};
use crate::hooks;
use crate::report::{Result, Stop};
use crate::world::World;
use ash::vk::{self, DescriptorType};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use vktape_driver::is_device_level;
use vktape_format::codec::tree::Node;
use vktape_format::codec::visit::{self, Value, Visitor};
use vktape_format::schema::{CommandDef, EnumDef, StructDef};
use vktape_format::{Damage, Packet, PacketKind, Reader};

/// What decides whether a device has an image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageKind {
    pub format: vk::Format,
    pub shape: vk::ImageType,
    pub tiling: vk::ImageTiling,
    pub usage: vk::ImageUsageFlags,
    pub flags: vk::ImageCreateFlags,
    pub samples: vk::SampleCountFlags,
}

/// Each thing comes with the id of the first call that has it.
#[derive(Default)]
pub struct Survey {
    /// Commands, structs, enumerants, and members that are switched on or have a value that takes a feature.
    pub names: HashMap<String, u64>,
    pub shaders: Declared,
    /// With the greatest width, height, depth, levels and layers.
    pub images: BTreeMap<ImageKind, ([u32; 5], u64)>,
    pub vertex_formats: BTreeMap<vk::Format, u64>,
    /// By kind of buffer descriptor and the greatest power of two that divides an offset.
    pub offsets: BTreeMap<(DescriptorType, u64), u64>,
    /// The greatest value that each of some limits must allow.
    pub limits: BTreeMap<&'static str, (u64, u64)>,
    /// The first thing that can consume a device address.
    pub address_use: Option<(String, u64)>,
    pub memory_types: BTreeSet<u32>,
    /// See [`Aliases::spans`].
    pub alias_spans: HashMap<u64, Vec<Range<u64>>>,
}

#[derive(Default)]
struct Surveyor {
    found: Survey,
    aliases: Aliases,
    /// Whether each command reaches the driver, by its id in the trace.
    is_replayed: HashMap<u16, bool>,
    /// By thread, the inputs of a call that counts only if it succeeds.
    open: HashMap<u32, Node>,
    /// Enum values that have been named, by the address of the enum's name.
    seen: HashSet<(usize, u64)>,
    /// Where the visitor is.
    call: u64,
    is_indirect: bool,
    field: String,
    holder: String,
    descriptor: DescriptorType,
    offset: u64,
    code: Vec<u32>,
}

impl Survey {
    /// Covers as much as will be replayed, so it ends without complaint at any damage.
    pub fn of(world: &World) -> Result<Self> {
        let path = world
            .portability
            .trace
            .as_ref()
            .ok_or_else(|| Stop::bad("a trace for another driver must be in a file"))?;
        let mut reader =
            Reader::open(path).map_err(|error| Stop::bad(format_args!("cannot read the trace again: {error}")))?;
        let (mut surveyor, options) = (Surveyor::default(), &world.options);
        let _ = reader.while_each(&mut |_, _| {}, |packet| {
            surveyor.take(packet, world)?;
            let is_last = (packet.ends_frame() && Some(packet.frame) == options.quit_after_frame)
                || (packet.kind == PacketKind::Output && Some(packet.id) == options.quit_after_call);
            Ok::<_, Damage>(!is_last)
        });
        let mut found = Self { alias_spans: surveyor.aliases.spans, ..surveyor.found };
        let pointers = found.shaders.capabilities.get(&(spirv::Capability::PhysicalStorageBufferAddresses as u32));
        found.address_use = found.address_use.or(pointers.map(|&call| ("a shader's buffer pointers".into(), call)));
        Ok(found)
    }

    fn name(&mut self, name: &str, call: u64) {
        if !self.names.contains_key(name) {
            self.names.insert(name.into(), call);
        }
    }

    fn limit(&mut self, name: &'static str, value: u64, call: u64) {
        let most = self.limits.entry(name).or_default();
        if value > most.0 {
            *most = (value, call);
        }
    }

    fn image(&mut self, kind: ImageKind, sizes: [u64; 5], call: u64) {
        let most = &mut self.images.entry(kind).or_insert(([0; 5], call)).0;
        most.iter_mut().zip(sizes).for_each(|(most, size)| *most = (*most).max(size as u32));
    }
}

impl Surveyor {
    fn take(&mut self, packet: &Packet, world: &World) -> std::result::Result<(), Damage> {
        let Some(command) = packet.command else { return Ok(()) };
        let damage = |error| packet.damage(error);
        if packet.kind == PacketKind::Output {
            let Some(inputs) = self.open.remove(&packet.thread) else { return Ok(()) };
            if visit::result_word(packet.schema, command, packet.payload).map_err(damage)? == Some(0) {
                let outputs = Node::of_outputs(packet.schema, command, packet.payload).map_err(damage)?;
                self.aliases.done(&command.canonical, packet.id, &inputs, &outputs);
                self.made(command, packet.id, &inputs);
            }
            return Ok(());
        }
        let reaches_driver =
            || command.native.is_some_and(|name| is_device_level(name) && !hooks::of(name, world).is_left_out());
        if packet.torn.is_some() || !*self.is_replayed.entry(packet.tag.0).or_insert_with(reaches_driver) {
            return Ok(());
        }
        (self.call, self.is_indirect) = (packet.id, command.canonical.contains("Indirect"));
        self.holder.clear();
        self.found.name(&command.canonical, packet.id);
        let had_addresses = self.found.address_use.is_some();
        visit::input(packet.schema, command, packet.payload, false, self).map_err(damage)?;
        self.end_code();
        if let Some(first) = self.found.address_use.as_mut().filter(|_| !had_addresses) {
            first.0.clone_from(&command.name);
        }
        let inputs = || Node::of_input(packet.schema, command, packet.payload, false).map_err(damage);
        match &*command.canonical {
            "vkFreeMemory" | "vkDestroyBuffer" => self.aliases.ending(&inputs()?),
            "vkAllocateMemory"
            | "vkCreateBuffer"
            | "vkBindBufferMemory"
            | "vkBindBufferMemory2"
            | "vkCreateImage"
            | "vkCreateSwapchainKHR" => drop(self.open.insert(packet.thread, inputs()?)),
            _ => {}
        }
        Ok(())
    }

    fn made(&mut self, command: &CommandDef, call: u64, inputs: &Node) {
        let info = &inputs["pCreateInfo"];
        let word = |name| info[name].number() as u32;
        let size = |extent, side| info[extent][side].number();
        match &*command.canonical {
            "vkAllocateMemory" => {
                _ = self.found.memory_types.insert(inputs["pAllocateInfo"]["memoryTypeIndex"].number() as u32)
            }
            "vkCreateImage" => {
                let kind = ImageKind {
                    format: vk::Format::from_raw(word("format") as i32),
                    shape: vk::ImageType::from_raw(word("imageType") as i32),
                    tiling: vk::ImageTiling::from_raw(word("tiling") as i32),
                    usage: vk::ImageUsageFlags::from_raw(word("usage")),
                    flags: vk::ImageCreateFlags::from_raw(word("flags")),
                    samples: vk::SampleCountFlags::from_raw(word("samples")),
                };
                let [width, height, depth] = ["width", "height", "depth"].map(|side| size("extent", side));
                self.found.image(
                    kind,
                    [width, height, depth, word("mipLevels").into(), word("arrayLayers").into()],
                    call,
                );
            }
            "vkCreateSwapchainKHR" => {
                let is_mutable = word("flags") & vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT.as_raw() != 0;
                let mutable = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
                let kind = ImageKind {
                    format: vk::Format::from_raw(word("imageFormat") as i32),
                    shape: vk::ImageType::TYPE_2D,
                    tiling: vk::ImageTiling::OPTIMAL,
                    usage: vk::ImageUsageFlags::from_raw(word("imageUsage")),
                    flags: if is_mutable { mutable } else { vk::ImageCreateFlags::empty() },
                    samples: vk::SampleCountFlags::TYPE_1,
                };
                let [width, height] = ["width", "height"].map(|side| size("imageExtent", side));
                self.found.image(kind, [width, height, 1, 1, word("imageArrayLayers").into()], call);
            }
            _ => {}
        }
    }

    fn end_code(&mut self) {
        self.found.shaders.add(&self.code, self.call);
        self.code.clear();
    }

    fn enumerant(&mut self, def: &EnumDef, value: u64) {
        match (&*self.field, &*self.holder) {
            ("descriptorType", _) => self.descriptor = DescriptorType::from_raw(value as i32),
            ("format", "VkVertexInputAttributeDescription" | "VkVertexInputAttributeDescription2EXT") => {
                self.found.vertex_formats.entry(vk::Format::from_raw(value as i32)).or_insert(self.call);
            }
            _ => {}
        }
        // Such a mask is often every bit there is, and a driver passes over those that it lacks.
        let is_loose = def.flags && (def.name.starts_with("VkShaderStage") || def.name.starts_with("VkAccess"));
        if !is_loose && self.seen.insert((def.name.as_ptr() as usize, value)) {
            let is_in = |&&(own, _): &&(u64, String)| {
                if def.flags { own.is_power_of_two() && value & own != 0 } else { own == value }
            };
            def.values.iter().filter(is_in).for_each(|(_, name)| self.found.name(name, self.call));
        }
    }

    fn number(&mut self, value: u64) {
        let (found, call) = (&mut self.found, self.call);
        let mut offset = |kind| {
            if value != 0 {
                found.offsets.entry((kind, 1 << value.trailing_zeros())).or_insert(call);
            }
        };
        match (&*self.field, &*self.holder) {
            ("pCode", _) if self.code.len() < HEAD_WORDS => self.code.push(value as u32),
            ("offset", "VkDescriptorBufferInfo") => offset(self.descriptor),
            // The call does not say which kind each is for.
            ("pDynamicOffsets", _) => offset(DescriptorType::from_raw(-1)),
            ("offset", "VkPushConstantRange") => self.offset = value,
            ("size", "VkPushConstantRange") => found.limit("maxPushConstantsSize", self.offset + value, call),
            ("setLayoutCount", _) => found.limit("maxBoundDescriptorSets", value, call),
            ("drawCount", _) if value > 1 && self.is_indirect => found.name("drawCount", call),
            ("viewportCount", _) if value > 1 => found.name("viewportCount", call),
            ("viewMask" | "pViewMasks", _) if value != 0 => found.name("viewMask", call),
            _ => {}
        }
    }
}

impl Visitor for Surveyor {
    fn field(&mut self, name: &str) {
        if !self.code.is_empty() {
            self.end_code();
        }
        name.clone_into(&mut self.field);
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.found.name(&def.name, self.call);
        self.holder.clone_from(&def.name);
    }

    fn value(&mut self, value: Value) {
        match value {
            Value::Enum(def, value) => self.enumerant(def, value),
            Value::Unsigned(value) => self.number(value),
            Value::Bool(1) => self.found.name(&self.field, self.call),
            Value::F32(width) if width > 1.0 && self.field == "lineWidth" => self.found.name("lineWidth", self.call),
            Value::F32(clamp) if clamp != 0.0 && self.field == "depthBiasClamp" => {
                self.found.name("depthBiasClamp", self.call)
            }
            Value::Bytes(code) if self.field == "pCode" => {
                self.code.extend(code.as_chunks().0.iter().take(HEAD_WORDS).map(|&word| u32::from_le_bytes(word)));
            }
            Value::Address(1..) if self.field.contains("ddress") => {
                _ = self.found.address_use.get_or_insert((String::new(), self.call))
            }
            _ => {}
        }
    }
}
