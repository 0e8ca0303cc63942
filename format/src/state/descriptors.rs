//! What each descriptor set holds, however it got there, and the writes that put it there again.

use super::Names;
use super::kept::Kept;
use super::resources::Resources;
use crate::api::abi::Ptr;
use crate::api::args;
use crate::codec::tree::Node;
use ash::vk::{self, DescriptorType as Kind, Handle};
use bumpalo::Bump;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ptr::from_ref;
use std::sync::Arc;

/// An inline uniform block counts as one descriptor for each word, at the elements that are multiples of this.
const WORD: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    /// Of the call that wrote it.
    stamp: u64,
    pub kind: Kind,
    /// Its view, buffer or acceleration structure, and its sampler; 0 for none.
    pub objects: [u64; 2],
    /// An offset and a range; a layout; or a word of an inline block.
    pub numbers: [u64; 2],
}

#[derive(Clone, Copy)]
struct Binding {
    count: u64,
    has_own_samplers: bool,
}

type Bindings = BTreeMap<u64, Binding>;

pub(super) struct Set {
    bindings: Arc<Bindings>,
    /// By binding and element.
    pub descriptors: BTreeMap<(u64, u64), Descriptor>,
    pub updated: u64,
}

#[derive(Default)]
pub(super) struct Sets {
    layouts: HashMap<u64, Arc<Bindings>>,
    pub all: HashMap<u64, Set>,
}

/// The places of consecutive descriptors, which run on from one binding into the next.
fn places(bindings: &Bindings, binding: u64, mut element: u64) -> impl Iterator<Item = (u64, u64)> {
    bindings.range(binding..).flat_map(move |(&binding, own)| {
        let first = element.min(own.count);
        element -= first;
        (first..own.count).map(move |element| (binding, element))
    })
}

/// The descriptors of a `VkWriteDescriptorSet`. One that names an object that does not exist is `None`.
pub(super) fn written(stamp: u64, write: &Node, names: Names, has_own_samplers: bool) -> Vec<Option<Descriptor>> {
    let kind = Kind::from_raw(write["descriptorType"].number() as i32);
    let of = |nodes: [&Node; 2], numbers| {
        let objects = nodes.map(|node| names.id(node));
        let is_known = (0..2).all(|index| objects[index] != 0 || nodes[index].number() == 0);
        is_known.then_some(Descriptor { stamp, kind, objects, numbers })
    };
    const NONE: &Node = &Node::Absent;
    if kind == Kind::INLINE_UNIFORM_BLOCK {
        let (words, _) = write.chained("VkWriteDescriptorSetInlineUniformBlock")["pData"].bytes().as_chunks();
        return words.iter().map(|&word| of([NONE; 2], [u32::from_le_bytes(word).into(), 0])).collect();
    }
    let has_sampler = matches!(kind, Kind::SAMPLER | Kind::COMBINED_IMAGE_SAMPLER) && !has_own_samplers;
    let images = write["pImageInfo"].items().iter().map(|info| {
        let view = if kind == Kind::SAMPLER { NONE } else { &info["imageView"] };
        of([view, if has_sampler { &info["sampler"] } else { NONE }], [info["imageLayout"].number(), 0])
    });
    let buffers = write["pBufferInfo"].items().iter();
    let buffers = buffers.map(|info| of([&info["buffer"], NONE], [info["offset"].number(), info["range"].number()]));
    let structures = &write.chained("VkWriteDescriptorSetAccelerationStructureKHR")["pAccelerationStructures"];
    let others = write["pTexelBufferView"].items().iter().chain(structures.items());
    images.chain(buffers).chain(others.map(|object| of([object, NONE], [0; 2]))).collect()
}

impl Set {
    fn put(&mut self, binding: &Node, element: &Node, descriptors: Vec<Option<Descriptor>>, step: u64) {
        let places = places(&self.bindings, binding.number(), element.number()).step_by(step as usize);
        for (place, descriptor) in places.zip(descriptors) {
            match descriptor {
                Some(descriptor) => self.descriptors.insert(place, descriptor),
                None => self.descriptors.remove(&place),
            };
        }
    }
}

impl Sets {
    pub fn add_layout(&mut self, id: u64, info: &Node) {
        let binding = |own: &Node| {
            let has_own_samplers = !own["pImmutableSamplers"].items().is_empty();
            (own["binding"].number(), Binding { count: own["descriptorCount"].number(), has_own_samplers })
        };
        self.layouts.insert(id, Arc::new(info["pBindings"].items().iter().map(binding).collect()));
    }

    pub fn add(&mut self, sets_and_layouts: impl Iterator<Item = (u64, u64)>) {
        for (set, layout) in sets_and_layouts {
            let bindings = self.layouts.get(&layout).cloned().unwrap_or_default();
            self.all.insert(set, Set { bindings, descriptors: BTreeMap::new(), updated: 0 });
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.layouts.remove(&id);
        self.all.remove(&id);
    }

    /// For the arguments of an update, with or without a template.
    pub fn update(&mut self, stamp: u64, arguments: &Node, names: Names, resources: &mut Resources) {
        let of_template = arguments["pData"].items().iter().map(|write| (&arguments["descriptorSet"], write));
        for (set, write) in
            arguments["pDescriptorWrites"].items().iter().map(|own| (&own["dstSet"], own)).chain(of_template)
        {
            let Some(set) = self.all.get_mut(&names.id(set)) else { continue };
            let binding = set.bindings.get(&write["dstBinding"].number());
            let descriptors = written(stamp, write, names, binding.is_some_and(|own| own.has_own_samplers));
            let kind = Kind::from_raw(write["descriptorType"].number() as i32);
            if matches!(
                kind,
                Kind::STORAGE_IMAGE | Kind::STORAGE_TEXEL_BUFFER | Kind::STORAGE_BUFFER | Kind::STORAGE_BUFFER_DYNAMIC
            ) {
                descriptors.iter().flatten().for_each(|descriptor| resources.expose(descriptor.objects[0]));
            }
            let step = if kind == Kind::INLINE_UNIFORM_BLOCK { WORD } else { 1 };
            set.put(&write["dstBinding"], &write["dstArrayElement"], descriptors, step);
            set.updated = stamp;
        }
        for copy in arguments["pDescriptorCopies"].items() {
            let Some(source) = self.all.get(&names.id(&copy["srcSet"])) else { continue };
            let places = places(&source.bindings, copy["srcBinding"].number(), copy["srcArrayElement"].number());
            let found = places.map(|place| source.descriptors.get(&place).map(|&own| Descriptor { stamp, ..own }));
            let descriptors =
                found.take((copy["descriptorCount"].number() as usize).min(crate::limits::HANDLES)).collect();
            let Some(set) = self.all.get_mut(&names.id(&copy["dstSet"])) else { continue };
            set.put(&copy["dstBinding"], &copy["dstArrayElement"], descriptors, 1);
            set.updated = stamp;
        }
    }
}

impl Descriptor {
    pub fn is_usable(&self, kept: &Kept) -> bool {
        self.objects.iter().all(|&id| id == 0 || kept.is_alive(id))
    }

    fn to_write<'a>(self, kept: &Kept, arena: &'a Bump) -> vk::WriteDescriptorSet<'a> {
        let ([object, sampler], [first, second]) = (self.objects.map(|id| kept.handle(id)), self.numbers);
        let (image_view, sampler) = (Handle::from_raw(object), Handle::from_raw(sampler));
        let image_layout = vk::ImageLayout::from_raw(first as i32);
        let p_next = match self.kind {
            Kind::INLINE_UNIFORM_BLOCK => {
                let data = arena.alloc((first as u32).to_le_bytes());
                from_ref(arena.alloc(vk::WriteDescriptorSetInlineUniformBlock::default().data(data))).cast()
            }
            Kind::ACCELERATION_STRUCTURE_KHR => {
                let (list, none) = (
                    arena.alloc([Handle::from_raw(object)]),
                    vk::WriteDescriptorSetAccelerationStructureKHR::default(),
                );
                from_ref(arena.alloc(none.acceleration_structures(list))).cast()
            }
            _ => std::ptr::null(),
        };
        // The encoder reads only the array that suits the type.
        vk::WriteDescriptorSet {
            p_next,
            descriptor_count: if self.kind == Kind::INLINE_UNIFORM_BLOCK { WORD as u32 } else { 1 },
            descriptor_type: self.kind,
            p_image_info: arena.alloc(vk::DescriptorImageInfo { sampler, image_view, image_layout }),
            p_buffer_info: arena.alloc(vk::DescriptorBufferInfo {
                buffer: Handle::from_raw(object),
                offset: first,
                range: second,
            }),
            p_texel_buffer_view: arena.alloc(vk::BufferView::from_raw(object)),
            ..Default::default()
        }
    }
}

impl Set {
    /// The payloads of the vkUpdateDescriptorSets calls that fill the set with this id, each with its stamp.
    pub fn updates(&self, id: u64, kept: &Kept) -> Vec<(u64, Vec<u8>)> {
        let Some(own) = kept.objects.get(&id) else { return Vec::new() };
        let mut usable: Vec<_> = self.descriptors.iter().filter(|(_, descriptor)| descriptor.is_usable(kept)).collect();
        usable.sort_by_key(|(_, descriptor)| descriptor.stamp);
        let update = |group: &[(&(u64, u64), &Descriptor)]| {
            let arena = Bump::new();
            let writes = group.iter().map(|&(&(binding, element), descriptor)| {
                let write = descriptor.to_write(kept, &arena).dst_set(Handle::from_raw(own.handle));
                write.dst_binding(binding as u32).dst_array_element(element as u32)
            });
            let writes: Vec<_> = writes.collect();
            let call = args::vkUpdateDescriptorSets {
                device: own.device,
                descriptorWriteCount: writes.len() as u32,
                descriptorCopyCount: 0,
                pDescriptorWrites: Ptr::to(writes.as_ptr()),
                pDescriptorCopies: Ptr::NULL,
            };
            // SAFETY: every pointer leads into `writes` or the arena.
            (group[0].1.stamp, unsafe { super::prelude::encoded(&call) })
        };
        usable.chunk_by(|a, b| a.1.stamp == b.1.stamp).flat_map(|group| group.chunks(1 << 12)).map(update).collect()
    }
}
