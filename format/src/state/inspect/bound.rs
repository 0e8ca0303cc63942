//! What is bound as a submit's commands run, and so what each of them can read and write.

use super::{Place, Subresource, Target};
use crate::actions::is_action;
use crate::codec::tree::Node;
use crate::state::descriptors::{Descriptor, written};
use crate::state::resources::Subresources;
use crate::state::{Names, State};
use ash::vk::{self, DescriptorType as Kind, ImageAspectFlags as Aspect, ShaderStageFlags as Stages};
use std::collections::BTreeMap;

/// No command says which of the resources with an address or a stored descriptor it uses. The smallest are taken, up
/// to this many bytes.
const REACHABLE_BYTES: u64 = 64 << 20;
/// No device has more.
const PUSHED_BYTES: usize = 1 << 16;

/// The index of graphics, compute and ray tracing.
type Point = usize;
type Descriptors = BTreeMap<(u64, u64), Descriptor>;

enum Set {
    /// With the dynamic offsets from its first on.
    Allocated(u64, Vec<u64>),
    Pushed(Descriptors),
}

/// That of one command buffer.
#[derive(Default)]
struct Bindings {
    sets: BTreeMap<(Point, u64), Set>,
    constants: Vec<u8>,
    /// Those of vertices, indices and transform feedback, by role.
    buffers: BTreeMap<String, Vec<Target>>,
}

pub(super) struct Bound<'a> {
    state: &'a State,
    names: Names<'a>,
    /// The innermost last.
    buffers: Vec<Bindings>,
    attachments: Option<Vec<Target>>,
    reachable: Vec<Target>,
    pub is_in_feedback: bool,
}

/// Where the arguments of a command are: the newer ones have them in a struct.
fn info(arguments: &Node) -> &Node {
    let found = arguments.fields().iter().find(|(name, own)| name.ends_with("Info") && matches!(own, Node::Struct(..)));
    found.map_or(arguments, |own| &own.1)
}

/// A template holds its bind point itself, so it counts for all.
fn points(info: &Node) -> Vec<Point> {
    match (&info["pipelineBindPoint"], &info["stageFlags"]) {
        (Node::Number(point), _) => vec![(*point).min(2) as Point],
        (_, Node::Number(stages)) => {
            let graphics = Stages::ALL_GRAPHICS | Stages::TASK_EXT | Stages::MESH_EXT;
            let all = [graphics, Stages::COMPUTE, !(graphics | Stages::COMPUTE)];
            (0..3).filter(|&point| all[point].intersects(Stages::from_raw(*stages as u32))).collect()
        }
        _ => vec![0, 1, 2],
    }
}

fn is_dynamic(descriptor: &Descriptor) -> bool {
    matches!(descriptor.kind, Kind::UNIFORM_BUFFER_DYNAMIC | Kind::STORAGE_BUFFER_DYNAMIC)
}

fn given(role: String, bytes: Vec<u8>) -> Target {
    Target { role, is_written: false, id: 0, handle: 0, name: None, shape: None, place: Place::Given(bytes) }
}

impl<'a> Bound<'a> {
    pub fn new(state: &'a State, names: Names<'a>) -> Self {
        let (buffers, reachable) = Default::default();
        let mut bound = Self { state, names, buffers, attachments: None, reachable, is_in_feedback: false };
        let size = |id: u64| state.resources.all.get(&state.resources.under(id).0)?.size;
        let is_here = |id: &&u64| state.kept.objects.get(id).is_some_and(|own| own.device == names.device);
        let mut all: Vec<_> =
            state.resources.reachable.iter().filter(is_here).filter_map(|&id| Some((size(id)?, id))).collect();
        all.sort_unstable();
        let mut total = 0;
        for (size, id) in all {
            total = size.saturating_add(total);
            if total <= REACHABLE_BYTES {
                let targets = bound.whole("reachable", true, id);
                bound.reachable.extend(targets);
            }
        }
        bound
    }

    pub fn is_in_pass(&self) -> bool {
        self.attachments.is_some()
    }

    fn target(&self, role: &str, is_written: bool, id: u64, place: Place) -> Target {
        Target { is_written, id, handle: self.state.kept.handle(id), place, ..given(role.into(), Vec::new()) }
    }

    fn bytes(&self, role: &str, is_written: bool, id: u64, offset: u64, size: u64) -> Vec<Target> {
        let buffer = self.state.resources.all.get(&id).filter(|own| own.image.is_none());
        let end = buffer.filter(|own| own.place.is_some() || own.is_sparse).and_then(|own| own.size).unwrap_or(0);
        let range = offset..offset.saturating_add(size).min(end);
        Vec::from_iter((!range.is_empty()).then(|| self.target(role, is_written, id, Place::Bytes(range))))
    }

    fn texels(&self, role: &str, is_written: bool, id: u64, part: &Subresources) -> Vec<Target> {
        let image = self.state.resources.all.get(&id).and_then(|own| own.image.as_ref());
        let Some(shape) = image.filter(|own| own.is_movable || own.is_transient).map(|own| own.shape) else {
            return Vec::new();
        };
        let mut targets = Vec::new();
        for (index, half) in part.indices(&shape) {
            for aspect in shape.aspects().iter().filter(|&&own| usize::from(own == Aspect::STENCIL) == half) {
                let (level, layer) = (index as u32 / shape.layers, index as u32 % shape.layers);
                let place = Place::Texels(Subresource { aspect: aspect.as_raw(), level, layer, row: None });
                targets.push(Target { shape: Some(shape), ..self.target(role, is_written, id, place) });
            }
        }
        targets
    }

    /// All of a resource or of a view.
    fn whole(&self, role: &str, is_written: bool, object: u64) -> Vec<Target> {
        let (id, part) = self.state.resources.under(object);
        [self.texels(role, is_written, id, part), self.bytes(role, is_written, id, 0, u64::MAX)].concat()
    }

    fn attachments_of(&self, arguments: &Node) -> Vec<Target> {
        let (names, rendering) = (self.names, &arguments["pRenderingInfo"]);
        let of_pass = (0..).zip(self.state.passes.views(&arguments["pRenderPassBegin"], names));
        let mut views: Vec<_> = of_pass.map(|(index, view)| (format!("attachment{index}"), view, [true; 2])).collect();
        let colors = (0..).zip(rendering["pColorAttachments"].items());
        let colors = colors.map(|(index, own)| (format!("color{index}"), own, [true, false]));
        let depth = ("depth".into(), &rendering["pDepthAttachment"], [true, false]);
        let stencil = ("stencil".into(), &rendering["pStencilAttachment"], [false, true]);
        for (role, own, aspects) in colors.chain([depth, stencil]) {
            let resolved = if own["resolveMode"].number() == 0 { 0 } else { names.id(&own["resolveImageView"]) };
            views.push((role.clone(), names.id(&own["imageView"]), aspects));
            views.push((role + "-resolve", resolved, aspects));
        }
        let attached = |(role, view, aspects): (String, _, _)| {
            let (image, part) = crate::state::passes::attached(&self.state.resources, view, aspects);
            self.texels(&role, true, image, &part)
        };
        views.into_iter().flat_map(attached).collect()
    }

    /// Must see every command, in order.
    pub fn follow(&mut self, command: &str, arguments: &Node) {
        match command {
            "vkBeginCommandBuffer" => self.buffers.push(Bindings::default()),
            "vkEndCommandBuffer" => drop(self.buffers.pop()),
            "vkCmdBeginTransformFeedbackEXT" => self.is_in_feedback = true,
            "vkCmdEndTransformFeedbackEXT" => self.is_in_feedback = false,
            _ if command.starts_with("vkCmdBeginRender") => self.attachments = Some(self.attachments_of(arguments)),
            _ if command.starts_with("vkCmdEndRender") => self.attachments = None,
            _ => {
                let Some(mut own) = self.buffers.pop() else { return };
                self.bind(&mut own, command, info(arguments));
                self.buffers.push(own);
            }
        }
    }

    fn bind(&self, own: &mut Bindings, command: &str, info: &Node) {
        let size = |node: Option<&Node>| if let Some(&Node::Number(size)) = node { size } else { u64::MAX };
        let is = |stem: &str| command.strip_prefix("vkCmd").is_some_and(|rest| rest.starts_with(stem));
        if is("BindDescriptorSets") {
            let mut offsets = info["pDynamicOffsets"].items().iter().map(Node::number);
            for (index, id) in (info["firstSet"].number()..).zip(self.names.ids(&info["pDescriptorSets"])) {
                let descriptors =
                    self.state.sets.all.get(&id).filter(|_| offsets.len() > 0).map(|set| &set.descriptors);
                let count = descriptors.map_or(0, |all| all.values().filter(|own| is_dynamic(own)).count());
                let offsets: Vec<_> = offsets.by_ref().take(count).collect();
                own.sets.extend(points(info).into_iter().map(|at| ((at, index), Set::Allocated(id, offsets.clone()))));
            }
        } else if is("PushDescriptorSet") {
            for key in points(info).into_iter().map(|point| (point, info["set"].number())) {
                let mut all = if let Some(Set::Pushed(all)) = own.sets.remove(&key) { all } else { BTreeMap::new() };
                for write in info["pDescriptorWrites"].items().iter().chain(info["pData"].items()) {
                    let places = (write["dstArrayElement"].number()..).map(|at| (write["dstBinding"].number(), at));
                    let descriptors = places.zip(written(0, write, self.names, true));
                    all.extend(descriptors.filter_map(|(place, descriptor)| Some((place, descriptor?))));
                }
                own.sets.insert(key, Set::Pushed(all));
            }
        } else if is("PushConstants") || is("PushData") {
            let bytes = [info["pValues"].bytes(), info["data"]["address"].bytes()].concat();
            let start = (info["offset"].number() as usize).min(PUSHED_BYTES);
            own.constants.resize(own.constants.len().max(start + bytes.len()), 0);
            own.constants[start..][..bytes.len()].copy_from_slice(&bytes);
        } else if is("BindIndexBuffer") {
            let (id, offset) = (self.names.id(&info["buffer"]), info["offset"].number());
            own.buffers.insert("indices".into(), self.bytes("indices", false, id, offset, size(Some(&info["size"]))));
        } else if is("BindVertexBuffers") || is("BindTransformFeedbackBuffers") {
            let (is_written, first) = (!is("BindVertexBuffers"), info["firstBinding"].number() as usize);
            for (index, (id, offset)) in self.names.ids(&info["pBuffers"]).zip(info["pOffsets"].items()).enumerate() {
                let role = format!("{}{}", if is_written { "feedback" } else { "vertices" }, first + index);
                let size = size(info["pSizes"].items().get(index));
                own.buffers.insert(role.clone(), self.bytes(&role, is_written, id, offset.number(), size));
            }
        }
    }

    fn point(&self, action: &str) -> Point {
        if action.starts_with("vkCmdTraceRays") { 2 } else { usize::from(!self.is_in_pass()) }
    }

    /// What an action's shaders can write through its descriptor sets, or what they can only read.
    fn described(&self, action: &str, is_written: bool) -> Vec<Target> {
        let (mut targets, point) = (Vec::new(), self.point(action));
        for (&(_, index), set) in self.buffers.last().iter().flat_map(|own| own.sets.range((point, 0)..(point + 1, 0)))
        {
            let (descriptors, mut offsets) = match set {
                Set::Allocated(id, offsets) => {
                    (self.state.sets.all.get(id).map(|own| &own.descriptors), offsets.iter())
                }
                Set::Pushed(all) => (Some(all), [].iter()),
            };
            for (&(binding, element), own) in descriptors.into_iter().flatten() {
                let moved = is_dynamic(own).then(|| offsets.next()).flatten().copied().unwrap_or(0);
                let is_storage = matches!(
                    own.kind,
                    Kind::STORAGE_IMAGE
                        | Kind::STORAGE_TEXEL_BUFFER
                        | Kind::STORAGE_BUFFER
                        | Kind::STORAGE_BUFFER_DYNAMIC
                );
                if is_storage != is_written {
                    continue;
                }
                let ([object, _], [offset, size]) = (own.objects, own.numbers);
                let binding = format!("set{index}-binding{binding}");
                let role = if element == 0 { binding.clone() } else { format!("{binding}-element{element}") };
                match (own.kind, targets.last_mut()) {
                    (Kind::INLINE_UNIFORM_BLOCK, Some(Target { role, place: Place::Given(bytes), .. }))
                        if *role == binding =>
                    {
                        bytes.resize(element as usize, 0);
                        bytes.extend((offset as u32).to_le_bytes());
                    }
                    (Kind::INLINE_UNIFORM_BLOCK, _) => targets.push(given(role, (offset as u32).to_le_bytes().into())),
                    (Kind::ACCELERATION_STRUCTURE_KHR, _) => {}
                    _ if self.state.resources.views.contains_key(&object) => {
                        targets.extend(self.whole(&role, is_written, object))
                    }
                    _ => targets.extend(self.bytes(&role, is_written, object, offset.saturating_add(moved), size)),
                }
            }
        }
        targets
    }

    fn of_geometry(&self, is_written: bool) -> impl Iterator<Item = Target> {
        let all = self.buffers.last().filter(|_| self.is_in_pass()).into_iter().flat_map(|own| own.buffers.values());
        all.flatten().filter(move |own| own.is_written == is_written).cloned()
    }

    fn destinations(&self, command: &str, info: &Node) -> Vec<Target> {
        const ROLE: &str = "destination";
        let (buffer, regions) = (self.names.id(&info["dstBuffer"]), info["pRegions"].items());
        let span = |own: &Node| {
            let size = [&own["size"], &own["dataSize"]].into_iter().find(|size| **size != Node::Absent);
            let offset = own["dstOffset"].number() + own["bufferOffset"].number();
            self.bytes(ROLE, true, buffer, offset, size.map_or(u64::MAX, Node::number))
        };
        let image = self.names.id(&info[if command.starts_with("vkCmdClear") { "image" } else { "dstImage" }]);
        let layers = |region: &Node| {
            let own =
                &region[if region["dstSubresource"] == Node::Absent { "imageSubresource" } else { "dstSubresource" }];
            let level = own["mipLevel"].number() as u32;
            Subresources { levels: level..level.saturating_add(1), ..Subresources::of(own) }
        };
        let parts = regions.iter().map(layers).chain(info["pRanges"].items().iter().map(Subresources::of));
        let spans = regions.iter().chain(regions.is_empty().then_some(info)).flat_map(span);
        parts.flat_map(|part| self.texels(ROLE, true, image, &part)).chain(spans).collect()
    }

    /// For the command that was followed last.
    pub fn outputs(&self, command: &str, arguments: &Node) -> Vec<Target> {
        let attachments = || self.attachments.clone().unwrap_or_default();
        let is =
            |stems: &[&str]| stems.iter().any(|stem| command.strip_prefix("vkCmd").unwrap_or("").starts_with(stem));
        if is_action(command) {
            let feedback = self.of_geometry(true).filter(|_| self.is_in_feedback).collect();
            [attachments(), self.described(command, true), feedback, self.reachable.clone()].concat()
        } else if is(&["BeginRender", "NextSubpass", "ClearAttachments"]) {
            attachments()
        } else if is(&["Copy", "Blit", "Resolve", "Clear", "Fill", "UpdateBuffer"]) && !is(&["CopyQuery"]) {
            self.destinations(command, info(arguments))
        } else {
            Vec::new()
        }
    }

    /// For an action.
    pub fn inputs(&self, action: &str, arguments: &Node) -> Vec<Target> {
        let mut targets = self.described(action, false);
        targets.extend(self.of_geometry(false).filter(|own| own.role != "indices" || action.contains("Indexed")));
        for (role, buffer, offset) in [("indirect", "buffer", "offset"), ("count", "countBuffer", "countBufferOffset")]
        {
            let id = self.names.id(&arguments[buffer]);
            targets.extend(self.bytes(role, false, id, arguments[offset].number(), vk::WHOLE_SIZE));
        }
        let constants = self.buffers.last().map(|own| own.constants.clone()).filter(|bytes| !bytes.is_empty());
        targets.extend(constants.map(|bytes| given("push-constants".into(), bytes)));
        targets
    }
}
