//! What a snapshot says beyond calls: the contents of resources, and the state that only the device's work can set.

use crate::api::{enum_name, format_info};
use crate::file::packet::Tag;
use ash::vk::{self, ImageAspectFlags as Aspect, ImageUsageFlags as Usage};
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;

/// Contents are stored in pieces of about this size.
pub const PIECE_BYTES: u64 = 256 << 10;

/// Why a trace lacks a stretch of its program's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    OutsideRange,
    Paused,
    Cleared,
    /// The flight recorder made room for newer frames.
    Oldest,
    Full,
    Trimmed,
    /// A copy was made while the program went on.
    Saved,
}

impl Reason {
    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::OutsideRange => "outside-range",
            Self::Paused => "paused",
            Self::Cleared => "cleared",
            Self::Oldest => "oldest",
            Self::Full => "full",
            Self::Trimmed => "trimmed",
            Self::Saved => "saved",
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::OutsideRange => "outside the frames that were asked for",
            Self::Paused => "capture was paused",
            Self::Cleared => "cleared",
            Self::Oldest => "the flight recorder dropped its oldest frames",
            Self::Full => "the trace was full",
            Self::Trimmed => "trimmed",
            Self::Saved => "saved while the program went on",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// A `VkFormat`.
    pub format: i32,
    pub extent: [u32; 3],
    pub levels: u32,
    pub layers: u32,
    pub samples: u32,
}

/// Rows of texel blocks in one slice of a subresource. A multisampled image has its samples in place of slices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImagePart {
    /// One `VkImageAspectFlagBits`.
    pub aspect: u32,
    pub level: u32,
    pub layer: u32,
    pub slices: Range<u32>,
    pub rows: Range<u32>,
}

/// How the texels of one aspect and level lie side by side.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub extent: [u32; 3],
    pub block: [u32; 3],
    pub block_bytes: u32,
}

impl Plane {
    pub fn blocks(&self, axis: usize) -> u32 {
        self.extent[axis].div_ceil(self.block[axis])
    }

    pub fn row_bytes(&self) -> u64 {
        u64::from(self.blocks(0)) * u64::from(self.block_bytes)
    }
}

/// The layout of some layers of a level, and that of their stencil aspect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayoutRun {
    pub level: u32,
    pub layers: Range<u32>,
    pub layouts: [i32; 2],
}

impl ImageShape {
    /// The aspects that are copied one by one.
    pub fn aspects(&self) -> &'static [Aspect] {
        use vk::Format as F;
        match F::from_raw(self.format) {
            F::D16_UNORM | F::X8_D24_UNORM_PACK32 | F::D32_SFLOAT => &[Aspect::DEPTH],
            F::S8_UINT => &[Aspect::STENCIL],
            F::D16_UNORM_S8_UINT | F::D24_UNORM_S8_UINT | F::D32_SFLOAT_S8_UINT => &[Aspect::DEPTH, Aspect::STENCIL],
            _ => match format_info(self.format).map(|info| info.planes.len()) {
                None => &[],
                Some(0) => &[Aspect::COLOR],
                Some(planes) => &[Aspect::PLANE_0, Aspect::PLANE_1, Aspect::PLANE_2][..planes.min(3)],
            },
        }
    }

    /// A sample of a multisampled image is what a shader reads: four words of colour, or one of depth or stencil.
    pub fn plane(&self, aspect: Aspect, level: u32) -> Option<Plane> {
        let index = self.aspects().iter().position(|&own| own == aspect).filter(|_| level < self.levels)?;
        let (info, mut extent) = (format_info(self.format)?, self.extent);
        extent = extent.map(|size| size.checked_shr(level).unwrap_or(0).max(1));
        let plain = |extent, block_bytes| Some(Plane { extent, block: [1; 3], block_bytes });
        match aspect {
            _ if self.samples > 1 => {
                plain([extent[0], extent[1], self.samples], if aspect == Aspect::COLOR { 16 } else { 4 })
            }
            Aspect::COLOR => Some(Plane {
                extent,
                block: info.block_extent.map(|size| size.max(1).into()),
                block_bytes: info.block_size.into(),
            }),
            Aspect::DEPTH => plain(extent, if info.block_size < 4 { 2 } else { 4 }),
            Aspect::STENCIL => plain(extent, 1),
            _ => {
                let name = enum_name("VkFormat", self.format)?;
                let is_halved = [name.contains("_420_") || name.contains("_422_"), name.contains("_420_")];
                for axis in (0..2).filter(|&axis| index > 0 && is_halved[axis]) {
                    extent[axis] = extent[axis].div_ceil(2);
                }
                plain(extent, format_info(info.planes[index])?.block_size.into())
            }
        }
    }

    /// `None` if the image has no such part.
    pub fn bytes_of(&self, part: &ImagePart) -> Option<u64> {
        let plane = self.plane(Aspect::from_raw(part.aspect), part.level).filter(|_| part.layer < self.layers)?;
        let count = |range: &Range<u32>, axis| {
            (!range.is_empty() && range.end <= plane.blocks(axis)).then(|| u64::from(range.end - range.start))
        };
        plane.row_bytes().checked_mul(count(&part.rows, 1)?)?.checked_mul(count(&part.slices, 2)?)
    }

    /// One subresource, cut into pieces.
    pub fn parts(&self, aspect: Aspect, level: u32, layer: u32) -> Vec<ImagePart> {
        let Some(plane) = self.plane(aspect, level) else { return Vec::new() };
        let rows = (PIECE_BYTES / plane.row_bytes().max(1)).max(1) as u32;
        let slices = if self.samples > 1 { 1 } else { (rows / plane.blocks(1)).max(1) };
        let cut = |count: u32, step: u32| {
            (0..count).step_by(step as usize).map(move |start| start..count.min(start.saturating_add(step)))
        };
        let of_slices = |slices: Range<u32>| {
            let aspect = aspect.as_raw();
            cut(plane.blocks(1), rows).map(move |rows| ImagePart { aspect, level, layer, slices: slices.clone(), rows })
        };
        cut(plane.blocks(2), slices).flat_map(of_slices).collect()
    }
}

/// The usage that an image needs for its contents to be read and written. `None` if it cannot be given that.
pub fn usage_for_contents(usage: Usage, samples: u32, is_external: bool) -> Option<Usage> {
    let is_drawn = usage.intersects(Usage::COLOR_ATTACHMENT | Usage::DEPTH_STENCIL_ATTACHMENT);
    let needed = if samples > 1 { Usage::SAMPLED } else { Usage::TRANSFER_SRC | Usage::TRANSFER_DST };
    let is_refused = usage.contains(Usage::TRANSIENT_ATTACHMENT)
        || (samples > 1 && !is_drawn)
        // Both sides of a shared image must make it in the same way.
        || (is_external && !usage.contains(needed));
    (!is_refused).then_some(usage | needed)
}

/// The queries of a pool that are not as in a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryStates {
    pub reset: Vec<Range<u32>>,
    /// Each available query, and the first of its values.
    pub available: Vec<(u32, u64)>,
}

/// One thing that a snapshot puts back. Objects are named by their captured handles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restore {
    /// Comes before the image's `Texels`, if it has any. The layouts hold once those are in place.
    Image {
        image: u64,
        shape: ImageShape,
        layouts: Vec<LayoutRun>,
        is_preinitialized: bool,
        has_texels: bool,
    },
    /// The bytes follow the note in its packet.
    Texels {
        image: u64,
        part: ImagePart,
    },
    /// The same, for a buffer that the host cannot reach.
    Bytes {
        buffer: u64,
        offset: u64,
    },
    Fence {
        fence: u64,
        is_signalled: bool,
    },
    /// The value of a binary semaphore that is signalled is 1.
    Semaphore {
        semaphore: u64,
        value: u64,
    },
    SetEvent {
        event: u64,
    },
    /// `kind` is a `VkQueryType`.
    Queries {
        pool: u64,
        kind: i32,
        states: QueryStates,
    },
    Swapchain {
        swapchain: u64,
        presents: u64,
    },
}

impl Restore {
    /// The kind and the captured handle of what it is about.
    pub fn object(&self) -> (vk::ObjectType, u64) {
        use vk::ObjectType as Kind;
        match *self {
            Self::Image { image, .. } | Self::Texels { image, .. } => (Kind::IMAGE, image),
            Self::Bytes { buffer, .. } => (Kind::BUFFER, buffer),
            Self::Fence { fence, .. } => (Kind::FENCE, fence),
            Self::Semaphore { semaphore, .. } => (Kind::SEMAPHORE, semaphore),
            Self::SetEvent { event } => (Kind::EVENT, event),
            Self::Queries { pool, .. } => (Kind::QUERY_POOL, pool),
            Self::Swapchain { swapchain, .. } => (Kind::SWAPCHAIN_KHR, swapchain),
        }
    }
}

/// Where a snapshot goes. One that takes several can be told to store a piece as it was in the one before.
pub trait Sink {
    fn packet(&mut self, thread: u32, tag: Tag, payload: &[u8]) -> io::Result<()>;

    /// A packet of contents, on thread 0. An empty one stands for no packet.
    fn piece(&mut self, _key: [u64; 2], tag: Tag, payload: &[u8]) -> io::Result<()> {
        if payload.is_empty() { Ok(()) } else { self.packet(0, tag, payload) }
    }

    fn has(&self, _key: [u64; 2]) -> bool {
        false
    }

    /// For a piece that it has.
    fn repeat(&mut self, _key: [u64; 2]) -> io::Result<()> {
        Err(io::ErrorKind::NotFound.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(format: vk::Format, extent: [u32; 3], samples: u32, aspect: Aspect) -> u64 {
        let shape = ImageShape { format: format.as_raw(), extent, levels: 1, layers: 1, samples };
        shape.parts(aspect, 0, 0).iter().map(|part| shape.bytes_of(part).unwrap()).sum()
    }

    #[test]
    fn the_parts_of_a_subresource_add_up_to_it() {
        assert_eq!(total(vk::Format::R8G8B8A8_UNORM, [1000, 999, 1], 1, Aspect::COLOR), 3_996_000);
        assert_eq!(total(vk::Format::R16_UINT, [30, 30, 700], 1, Aspect::COLOR), 1_260_000);
        assert_eq!(total(vk::Format::BC1_RGB_UNORM_BLOCK, [10, 6, 1], 1, Aspect::COLOR), 3 * 2 * 8);
        assert_eq!(total(vk::Format::D24_UNORM_S8_UINT, [8, 8, 1], 1, Aspect::STENCIL), 64);
        assert_eq!(total(vk::Format::D16_UNORM, [8, 8, 1], 4, Aspect::DEPTH), 64 * 4 * 4);
        assert_eq!(total(vk::Format::G8_B8R8_2PLANE_420_UNORM, [8, 8, 1], 1, Aspect::PLANE_1), 4 * 4 * 2);
    }
}
