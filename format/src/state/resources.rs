//! Allocations, buffers and images: where each lies, the layouts of images, and which bytes may have changed.

use super::{Names, Open};
use crate::codec::tree::Node;
use crate::intervals::Intervals;
use crate::note::{Claim, Note};
use crate::snapshot::{ImageShape, LayoutRun, Restore, usage_for_contents};
use ash::vk::{self, ImageAspectFlags as Aspect, ImageLayout as Layout, ObjectType};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// Changes are noted in steps of this size, so that scattered writes make few ranges.
const GRAIN: u64 = 4096;
/// No device has an image with more subresources.
const MOST_SUBRESOURCES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Memory {
    pub size: u64,
    pub flags: vk::MemoryPropertyFlags,
    /// Since the latest snapshot.
    pub changed: Intervals,
}

/// Some subresources of an image.
#[derive(Clone)]
pub(super) struct Subresources {
    /// Whether they include the colour or depth, and the stencil.
    pub aspects: [bool; 2],
    pub levels: Range<u32>,
    pub layers: Range<u32>,
}

impl Subresources {
    pub const ALL: Self = Self { aspects: [true; 2], levels: 0..u32::MAX, layers: 0..u32::MAX };

    pub fn of(range: &Node) -> Self {
        let span = |first: &str, count: &str| {
            let first = range[first].number() as u32;
            first..first.saturating_add(range[count].number() as u32)
        };
        let (mask, stencil) = (range["aspectMask"].number() as u32, Aspect::STENCIL.as_raw());
        let aspects = [mask & !stencil != 0, mask & stencil != 0];
        Self { aspects, levels: span("baseMipLevel", "levelCount"), layers: span("baseArrayLayer", "layerCount") }
    }

    /// The index of each in a list by level and layer, with its aspect's.
    pub fn indices(&self, shape: &ImageShape) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (Self { aspects, levels, layers }, count) = (self.clone(), shape.layers);
        // A view of a 3D image has slices in place of layers.
        let layers = if shape.extent[2] > 1 { 0..count } else { layers.start..layers.end.min(count) };
        let all = (levels.start..levels.end.min(shape.levels))
            .flat_map(move |level| layers.clone().map(move |layer| (level * count + layer) as usize));
        all.flat_map(move |index| (0..2).filter(move |&aspect| aspects[aspect]).map(move |aspect| (index, aspect)))
    }
}

pub(super) struct Image {
    pub shape: ImageShape,
    pub is_linear: bool,
    pub is_preinitialized: bool,
    /// Whether its texels can be read and written, and if not, whether they were meant to last.
    pub is_movable: bool,
    pub is_transient: bool,
    /// By level and layer: the layout, and that of the stencil aspect.
    pub layouts: Vec<[Layout; 2]>,
    /// For a swapchain's image, whether the program has it now.
    pub is_acquired: Option<bool>,
}

impl Image {
    fn new(shape: ImageShape, initial: Layout) -> Self {
        let count = u64::from(shape.levels) * u64::from(shape.layers);
        let shape = if count > MOST_SUBRESOURCES { ImageShape { levels: 0, layers: 0, ..shape } } else { shape };
        Self {
            shape,
            is_linear: false,
            is_preinitialized: initial == Layout::PREINITIALIZED,
            is_movable: true,
            is_transient: false,
            layouts: vec![[initial; 2]; (shape.levels * shape.layers) as usize],
            is_acquired: None,
        }
    }

    /// Those that are not as in a new image.
    pub fn layout_runs(&self) -> Vec<LayoutRun> {
        let (aspects, mut runs) = (self.shape.aspects(), Vec::<LayoutRun>::new());
        let (has_stencil, has_other) = (aspects.contains(&Aspect::STENCIL), aspects != [Aspect::STENCIL]);
        for (index, own) in (0..).zip(&self.layouts) {
            let layouts = [own[usize::from(!has_other)], own[usize::from(has_stencil)]];
            let (level, layer) = (index / self.shape.layers, index % self.shape.layers);
            match (runs.last_mut(), layouts.map(Layout::as_raw)) {
                _ if !layouts.iter().copied().any(is_in_use) => {}
                (Some(run), layouts) if (run.level, run.layers.end, run.layouts) == (level, layer, layouts) => {
                    run.layers.end += 1
                }
                (_, layouts) => runs.push(LayoutRun { level, layers: layer..layer + 1, layouts }),
            }
        }
        runs
    }
}

/// Whether an image in this layout has been through a transition.
pub(super) fn is_in_use(layout: Layout) -> bool {
    /// `VK_IMAGE_LAYOUT_ZERO_INITIALIZED_EXT`
    const ZEROED: Layout = Layout::from_raw(1_000_620_000);
    ![Layout::UNDEFINED, Layout::PREINITIALIZED, ZEROED].contains(&layout)
}

/// A buffer or an image.
#[derive(Default)]
pub(super) struct Resource {
    /// `None` if the layer did not learn it.
    pub size: Option<u64>,
    /// Its allocation and its offset there. A sparse resource and a swapchain's image have none.
    pub place: Option<(u64, u64)>,
    pub is_sparse: bool,
    /// Whether shaders can write it without a command naming it.
    pub is_exposed: bool,
    /// Rises with each write to any resource. Of two that share memory, the later one has the right to it.
    pub written: u64,
    pub image: Option<Image>,
}

impl Resource {
    pub fn span(&self) -> Option<(u64, Range<u64>)> {
        self.place.map(|(memory, offset)| (memory, offset..offset.saturating_add(self.size.unwrap_or(u64::MAX))))
    }
}

pub(super) struct Swapchain {
    shape: ImageShape,
    images: Vec<u64>,
    /// By index, since a program can acquire an image before it lists them.
    acquired: HashSet<u64>,
    pub presents: u64,
}

#[derive(Default)]
pub(super) struct Resources {
    /// The flags of each device's memory types, by its handle.
    memory_types: HashMap<u64, Vec<u32>>,
    pub memories: HashMap<u64, Memory>,
    pub all: HashMap<u64, Resource>,
    /// The resource of each view and acceleration structure, and which part of it, if it is an image.
    pub views: HashMap<u64, (u64, Subresources)>,
    pub swapchains: HashMap<u64, Swapchain>,
    /// The objects that shaders can reach by an address or a stored descriptor.
    pub reachable: HashSet<u64>,
    writes: u64,
}

fn shape_of(format: &Node, extent: &Node, levels: u64, layers: &Node, samples: u64) -> ImageShape {
    ImageShape {
        format: format.number() as i32,
        extent: ["width", "height", "depth"].map(|axis| (extent[axis].number() as u32).max(1)),
        levels: levels as u32,
        layers: layers.number() as u32,
        samples: samples as u32,
    }
}

fn image_of(info: &Node) -> Image {
    let (levels, samples) = (info["mipLevels"].number(), info["samples"].number());
    let shape = shape_of(&info["format"], &info["extent"], levels, &info["arrayLayers"], samples);
    let usage = vk::ImageUsageFlags::from_raw(info["usage"].number() as u32);
    let is_external = info.chained("VkExternalMemoryImageCreateInfo")["handleTypes"].number() != 0
        || info.chained("VkImageSwapchainCreateInfoKHR")["swapchain"].number() != 0;
    let is_protected = info["flags"].number() as u32 & vk::ImageCreateFlags::PROTECTED.as_raw() != 0;
    Image {
        is_linear: info["tiling"].number() == vk::ImageTiling::LINEAR.as_raw() as u64,
        is_movable: !is_protected && usage_for_contents(usage, shape.samples, is_external).is_some(),
        is_transient: usage.contains(vk::ImageUsageFlags::TRANSIENT_ATTACHMENT),
        ..Image::new(shape, Layout::from_raw(info["initialLayout"].number() as i32))
    }
}

impl Resources {
    /// Takes note of what a call has made. Gives the object if shaders can reach it from the start.
    pub fn add(&mut self, open: &Open, ids: Vec<u64>, arguments: impl Fn() -> Node, names: Names) -> Option<u64> {
        let (id, mut notes) = (*ids.first()?, open.call.notes.iter());
        let is_sparse = |info: &Node| info["flags"].number() & 1 != 0;
        match open.call.name.command().name {
            "vkCreateDevice" => {
                let traits =
                    notes.find_map(|note| if let Note::Traits(traits) = note { Some(traits) } else { None })?;
                self.memory_types.insert(made_device(open), traits.memory_types.clone());
            }
            "vkAllocateMemory" => {
                let info = &arguments()["pAllocateInfo"];
                let flags = self.memory_types.get(&names.device)?.get(info["memoryTypeIndex"].number() as usize)?;
                let (size, flags) = (info["allocationSize"].number(), vk::MemoryPropertyFlags::from_raw(*flags));
                self.memories.insert(id, Memory { size, flags, changed: Intervals::new() });
            }
            "vkCreateBuffer" => {
                let info = &arguments()["pCreateInfo"];
                let size = Some(info["size"].number());
                self.all.insert(id, Resource { size, is_sparse: is_sparse(info), ..Resource::default() });
            }
            "vkCreateImage" => {
                let info = &arguments()["pCreateInfo"];
                let size = notes.find_map(|note| match note {
                    Note::Claim(Claim::Footprint(footprint)) => Some(footprint.size),
                    _ => None,
                });
                let (image, is_sparse) = (Some(image_of(info)), is_sparse(info));
                self.all.insert(id, Resource { size, is_sparse, image, ..Resource::default() });
            }
            "vkCreateImageView" => {
                let info = &arguments()["pCreateInfo"];
                self.views.insert(id, (names.id(&info["image"]), Subresources::of(&info["subresourceRange"])));
            }
            name @ ("vkCreateBufferView" | "vkCreateAccelerationStructureKHR" | "vkCreateMicromapEXT") => {
                self.views.insert(id, (open.id_of(ObjectType::BUFFER), Subresources::ALL));
                return (name != "vkCreateBufferView").then_some(id);
            }
            "vkCreateSwapchainKHR" | "vkCreateSharedSwapchainsKHR" => {
                let arguments = arguments();
                let infos = arguments["pCreateInfos"].items().iter().chain([&arguments["pCreateInfo"]]);
                for (id, info) in ids.into_iter().zip(infos) {
                    let shape = shape_of(&info["imageFormat"], &info["imageExtent"], 1, &info["imageArrayLayers"], 1);
                    let (images, acquired) = Default::default();
                    self.swapchains.insert(id, Swapchain { shape, images, acquired, presents: 0 });
                }
            }
            "vkGetSwapchainImagesKHR" => {
                let swapchain = self.swapchains.get_mut(&open.id_of(ObjectType::SWAPCHAIN_KHR))?;
                for (index, &id) in (0..).zip(&ids) {
                    let is_acquired = Some(swapchain.acquired.contains(&index));
                    let image = Some(Image { is_acquired, ..Image::new(swapchain.shape, Layout::UNDEFINED) });
                    self.all.entry(id).or_insert(Resource { image, ..Resource::default() });
                }
                swapchain.images = ids;
            }
            _ => {}
        }
        None
    }

    pub fn forget(&mut self, id: u64) {
        self.write(id);
        self.all.remove(&id);
        self.memories.remove(&id);
        self.views.remove(&id);
        self.swapchains.remove(&id);
        self.reachable.remove(&id);
    }

    pub fn bind(&mut self, arguments: &Node, names: Names) {
        for info in arguments["pBindInfos"].items().iter().chain([arguments]) {
            let id = names.id(&info["buffer"]).max(names.id(&info["image"]));
            let place = Some((names.id(&info["memory"]), info["memoryOffset"].number()));
            self.all.entry(id).and_modify(|resource| resource.place = place.filter(|place| place.0 != 0));
            self.write(id);
        }
    }

    pub fn change(&mut self, memory: u64, range: Range<u64>) {
        let coarse = range.start / GRAIN * GRAIN..range.end.checked_next_multiple_of(GRAIN).unwrap_or(u64::MAX);
        self.memories.entry(memory).and_modify(|memory| memory.changed.insert(coarse));
    }

    /// The resource that an object is or is a view of.
    pub fn under(&self, id: u64) -> (u64, &Subresources) {
        const ALL: &Subresources = &Subresources::ALL;
        self.views.get(&id).map_or((id, ALL), |(resource, part)| (*resource, part))
    }

    /// For a resource that the device may have written.
    pub fn write(&mut self, id: u64) {
        let Some(resource) = self.all.get_mut(&id) else { return };
        self.writes += 1;
        resource.written = self.writes;
        resource.span().into_iter().for_each(|(memory, range)| self.change(memory, range));
    }

    pub fn expose(&mut self, id: u64) {
        self.all.entry(self.under(id).0).and_modify(|resource| resource.is_exposed = true);
    }

    pub fn set_layout(&mut self, image: u64, part: &Subresources, old: Layout, new: Layout) {
        let Some(image) = self.all.get_mut(&image).and_then(|resource| resource.image.as_mut()) else { return };
        for (index, aspect) in part.indices(&image.shape) {
            // Two equal layouts mean no transition, whatever they are.
            let layout = &mut image.layouts[index][aspect];
            if old != new || !is_in_use(*layout) {
                *layout = new;
            }
        }
    }

    fn hand(&mut self, swapchain: u64, index: u64, is_acquired: bool) -> Option<u64> {
        let swapchain = self.swapchains.get_mut(&swapchain)?;
        let _ = if is_acquired { swapchain.acquired.insert(index) } else { swapchain.acquired.remove(&index) };
        swapchain.presents += u64::from(!is_acquired);
        let id = *swapchain.images.get(index as usize)?;
        self.all.get_mut(&id)?.image.as_mut()?.is_acquired = Some(is_acquired);
        Some(id)
    }

    pub fn acquire(&mut self, swapchain: u64, index: u64) {
        self.hand(swapchain, index, true);
    }

    /// Gives the images.
    pub fn present(&mut self, info: &Node, names: Names) -> Vec<u64> {
        let presented = names.ids(&info["pSwapchains"]).zip(info["pImageIndices"].items());
        presented.filter_map(|(swapchain, index)| self.hand(swapchain, index.number(), false)).collect()
    }

    pub fn restore(&mut self, what: &Restore, names: Names) {
        match *what {
            Restore::Swapchain { swapchain, presents } => {
                let id = names.find(ObjectType::SWAPCHAIN_KHR.as_raw(), swapchain);
                self.swapchains.entry(id).and_modify(|own| own.presents = presents);
            }
            Restore::Image { image, ref layouts, .. } => {
                let id = names.find(ObjectType::IMAGE.as_raw(), image);
                for (run, aspect) in layouts.iter().flat_map(|run| [(run, 0), (run, 1)]) {
                    let (levels, layers) = (run.level..run.level.saturating_add(1), run.layers.clone());
                    let part = Subresources { aspects: [aspect == 0, aspect == 1], levels, layers };
                    self.set_layout(id, &part, Layout::UNDEFINED, Layout::from_raw(run.layouts[aspect]));
                }
                self.write(id);
            }
            _ => {}
        }
    }
}

/// The handle that a vkCreateDevice has given, which is the end of its Output.
fn made_device(open: &Open) -> u64 {
    open.call.output.last_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}
