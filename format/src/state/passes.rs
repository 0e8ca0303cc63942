//! What beginning a render pass does to its attachments.

use super::Names;
use super::commands::Effect;
use super::resources::{Resources, Subresources};
use crate::codec::tree::Node;
use ash::vk::{AttachmentLoadOp, ImageLayout as Layout, RenderingFlags};
use foldhash::HashMap;

/// Each pair is for the colour or depth, and for the stencil.
struct Attachment {
    is_loaded: [bool; 2],
    is_undefined: [bool; 2],
    last: [Layout; 2],
}

#[derive(Default)]
pub(super) struct Passes {
    passes: HashMap<u64, Vec<Attachment>>,
    framebuffers: HashMap<u64, Vec<u64>>,
}

fn is_loaded(operation: &Node) -> bool {
    ![AttachmentLoadOp::CLEAR, AttachmentLoadOp::DONT_CARE]
        .contains(&AttachmentLoadOp::from_raw(operation.number() as i32))
}

/// Whether a pass over this area reaches every texel of a view.
fn covers(area: &Node, resources: &Resources, view: u64) -> bool {
    let (image, part) = resources.under(view);
    let Some(shape) = resources.all.get(&image).and_then(|own| Some(own.image.as_ref()?.shape)) else { return false };
    let spans = |offset: &str, size: &str, full: u32| {
        area["offset"][offset].number() == 0
            && area["extent"][size].number() >= full.checked_shr(part.levels.start).unwrap_or(0).into()
    };
    let is_flat = shape.extent[2] == 1 && part.layers.end.min(shape.layers) == part.layers.start.saturating_add(1);
    is_flat && spans("x", "width", shape.extent[0]) && spans("y", "height", shape.extent[1])
}

/// An attachment is one level, with all of its image's aspects.
pub(super) fn attached(resources: &Resources, view: u64, aspects: [bool; 2]) -> (u64, Subresources) {
    let (image, part) = resources.under(view);
    let levels = part.levels.start..part.levels.start.saturating_add(1);
    (image, Subresources { aspects, levels, layers: part.layers.clone() })
}

impl Passes {
    pub fn add(&mut self, id: u64, info: &Node) {
        let attachment = |own: &Node| {
            let layouts = |both: &str, stencil: &str| {
                let stencil = &own.chained("VkAttachmentDescriptionStencilLayout")[stencil];
                let nodes = [&own[both], if *stencil == Node::Absent { &own[both] } else { stencil }];
                nodes.map(|node| Layout::from_raw(node.number() as i32))
            };
            Attachment {
                is_loaded: [is_loaded(&own["loadOp"]), is_loaded(&own["stencilLoadOp"])],
                is_undefined: layouts("initialLayout", "stencilInitialLayout").map(|first| first == Layout::UNDEFINED),
                last: layouts("finalLayout", "stencilFinalLayout"),
            }
        };
        self.passes.insert(id, info["pAttachments"].items().iter().map(attachment).collect());
    }

    pub fn add_framebuffer(&mut self, id: u64, views: Vec<u64>) {
        self.framebuffers.insert(id, views);
    }

    pub fn forget(&mut self, id: u64) {
        self.passes.remove(&id);
        self.framebuffers.remove(&id);
    }

    /// The attachments of a `VkRenderPassBeginInfo`.
    pub fn views(&self, info: &Node, names: Names) -> Vec<u64> {
        let imageless = names.ids(&info.chained("VkRenderPassAttachmentBeginInfo")["pAttachments"]);
        let views = self.framebuffers.get(&names.id(&info["framebuffer"])).into_iter().flatten().copied();
        views.chain(imageless).collect()
    }

    /// For a `VkRenderPassBeginInfo`.
    pub fn begin(&self, info: &Node, names: Names, resources: &Resources, effects: &mut Vec<Effect>) {
        for (view, own) in self
            .views(info, names)
            .into_iter()
            .zip(self.passes.get(&names.id(&info["renderPass"])).into_iter().flatten())
        {
            let is_covered = covers(&info["renderArea"], resources, view);
            let lost = [0, 1].map(|aspect| !own.is_loaded[aspect] && (is_covered || own.is_undefined[aspect]));
            let (image, part) = attached(resources, view, lost);
            effects.push(Effect::Discard { image, part: part.clone() });
            for (aspects, new) in [[true, false], [false, true]].into_iter().zip(own.last) {
                let part = Subresources { aspects, ..part.clone() };
                effects.push(Effect::Layout { image, part, old: Layout::UNDEFINED, new });
            }
            effects.push(Effect::Attach { image, part: Subresources { aspects: [true; 2], ..part } });
        }
    }
}

/// For a `VkRenderingInfo`. Its views are also among the objects that the command names.
pub(super) fn begin_rendering(info: &Node, names: Names, resources: &Resources, effects: &mut Vec<Effect>) {
    let is_resumed = info["flags"].number() as u32 & RenderingFlags::RESUMING.as_raw() != 0;
    let others = info["pColorAttachments"].items().iter().chain([&info["pDepthAttachment"]]).map(|own| (own, 0));
    for (own, aspect) in others.chain([(&info["pStencilAttachment"], 1)]).filter(|_| !is_resumed) {
        let cleared = (!is_loaded(&own["loadOp"])).then_some(&own["imageView"]);
        let resolved = (own["resolveMode"].number() != 0).then_some(&own["resolveImageView"]);
        for view in cleared.into_iter().chain(resolved).map(|view| names.id(view)) {
            let (image, part) = attached(resources, view, [aspect == 0, aspect == 1]);
            effects.extend(covers(&info["renderArea"], resources, view).then_some(Effect::Discard { image, part }));
        }
    }
}
