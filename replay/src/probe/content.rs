//! What has been read from a buffer or an image: its files, its preview, and where two drivers disagree about it.

use crate::rgb::Rgb;
use crate::texels::{Codec, Number, are_apart, to_byte};
use ash::vk::{Format, ImageAspectFlags as Aspect};
use serde::{Deserialize, Serialize};
use vktape_format::api::{enum_name, format_info};
use vktape_format::state::inspect::{Place, Target};

/// Bytes that are undefined, or were not asked for, are empty.
#[derive(Serialize, Deserialize)]
pub struct Content {
    pub target: Target,
    is_changed: bool,
    /// Also empty if it is the same as after.
    #[serde(skip)]
    pub(super) before: Vec<u8>,
    #[serde(skip)]
    pub after: Vec<u8>,
}

/// How the bytes of an image lie.
pub struct Grid {
    /// Of the bytes, which for one aspect or for samples is not the image's.
    pub format: i32,
    pub codec: Option<Codec>,
    /// In blocks. The last is the slices or the samples.
    pub size: [usize; 3],
    pub block_bytes: usize,
    pub aspect: Aspect,
    has_samples: bool,
    /// A shader reads the samples of an sRGB image as linear values.
    is_linearised: bool,
}

impl Grid {
    pub fn of(target: &Target) -> Option<Self> {
        let (Place::Texels(part), Some(shape)) = (&target.place, target.shape) else { return None };
        let (aspect, name, has_samples) =
            (Aspect::from_raw(part.aspect), enum_name("VkFormat", shape.format)?, shape.samples > 1);
        let format = match (aspect, has_samples) {
            (Aspect::COLOR, false) => Format::from_raw(shape.format),
            (Aspect::COLOR, _) if name.contains("_UINT") => Format::R32G32B32A32_UINT,
            (Aspect::COLOR, _) if name.contains("_SINT") => Format::R32G32B32A32_SINT,
            (Aspect::COLOR, _) => Format::R32G32B32A32_SFLOAT,
            (Aspect::DEPTH, false) if name.contains("D16") => Format::D16_UNORM,
            (Aspect::DEPTH, false) if name.contains("D24") => Format::X8_D24_UNORM_PACK32,
            (Aspect::DEPTH, _) => Format::D32_SFLOAT,
            (Aspect::STENCIL, false) => Format::S8_UINT,
            (Aspect::STENCIL, true) => Format::R32_UINT,
            _ => {
                let index = shape.aspects().iter().position(|&own| own == aspect)?;
                Format::from_raw(*format_info(shape.format)?.planes.get(index)?)
            }
        };
        let (plane, format) = (shape.plane(aspect, part.level)?, format.as_raw());
        let size = [plane.blocks(0), part.row.map_or(plane.blocks(1), |_| 1), plane.blocks(2)].map(|own| own as usize);
        let (block_bytes, is_linearised) = (plane.block_bytes as usize, has_samples && name.contains("_SRGB"));
        Some(Self { format, codec: Codec::of(format), size, block_bytes, aspect, has_samples, is_linearised })
    }

    /// The bytes as they are, behind the header of a NumPy array.
    pub fn npy(&self, bytes: &[u8]) -> Vec<u8> {
        let (kind, item) = match &self.codec {
            None => ('u', 1),
            Some(codec) if codec.is_packed => ('u', codec.bytes),
            Some(Codec { number: Number::Float, bytes, channels, .. }) => ('f', bytes / channels.len()),
            Some(Codec { number: Number::Sint | Number::Snorm, bytes, channels, .. }) => ('i', bytes / channels.len()),
            Some(codec) => ('u', codec.bytes / codec.channels.len()),
        };
        let [width, height, slices] = self.size;
        let outer = if slices > 1 { format!("{slices}, ") } else { String::new() };
        let shape = format!("({outer}{height}, {width}, {})", self.block_bytes / item);
        let header =
            format!("{:<117}\n", format!("{{'descr': '<{kind}{item}', 'fortran_order': False, 'shape': {shape}}}"));
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), bytes].concat()
    }

    /// Slices lie one below the other, samples are averaged, and depth and stencil are stretched from black to white.
    pub fn preview(&self, bytes: &[u8]) -> Option<Rgb> {
        let codec = self.codec.as_ref().filter(|_| !bytes.is_empty())?;
        let texels = bytes.chunks_exact(codec.bytes);
        let mut pixels: Vec<_> = if self.aspect.intersects(Aspect::DEPTH | Aspect::STENCIL) {
            let values = texels.map(|texel| codec.value(texel, &codec.channels[0]));
            let (low, high) =
                values.clone().fold((f64::MAX, f64::MIN), |(low, high), own| (low.min(own), high.max(own)));
            values.map(|own| [to_byte(if high > low { (own - low) / (high - low) } else { own }); 3]).collect()
        } else if self.is_linearised {
            let encode = |own: f64| if own <= 0.003_130_8 { own * 12.92 } else { 1.055 * own.powf(1.0 / 2.4) - 0.055 };
            texels.map(|texel| [0, 1, 2].map(|at| to_byte(encode(codec.value(texel, &codec.channels[at]))))).collect()
        } else {
            texels.map(|texel| codec.rgb(texel)).collect()
        };
        if self.has_samples {
            let ([width, height, samples], all) = (self.size, std::mem::take(&mut pixels));
            let sum = |at, channel: usize| {
                all[at..].iter().step_by(width * height).map(|own| usize::from(own[channel])).sum::<usize>()
            };
            pixels.extend(
                (0..width * height).map(|at| [0, 1, 2].map(|own| ((sum(at, own) + samples / 2) / samples) as u8)),
            );
        }
        Some(Rgb { width: self.size[0] as u32, pixels })
    }

    /// The texel in this column of each slice or sample, for bytes that are one row.
    pub fn column<'a>(&self, bytes: &'a [u8], x: usize) -> Vec<&'a [u8]> {
        bytes.chunks_exact(self.block_bytes).skip(x).step_by(self.size[0]).collect()
    }

    pub fn differ(&self, a: &[u8], b: &[u8], tolerance: u8) -> bool {
        a != b && self.codec.as_ref().is_none_or(|codec| codec.differ(a, b, tolerance))
    }
}

/// Nothing says what a buffer's words are. Two that look like floats of an ordinary size get the tolerance.
fn words_differ(a: &[u8], b: &[u8], tolerance: u8) -> bool {
    let float = |word: &[u8]| {
        let value = f64::from(f32::from_le_bytes(word.try_into().ok()?));
        (value == 0.0 || (1e-20..1e20).contains(&value.abs())).then_some(value)
    };
    a != b && (tolerance == 0 || float(a).zip(float(b)).is_none_or(|(a, b)| are_apart(a, b, tolerance)))
}

impl Content {
    pub fn new(target: Target, before: Vec<u8>, after: Vec<u8>) -> Self {
        let is_changed = before != after;
        Self { target, is_changed, before: if is_changed { before } else { Vec::new() }, after }
    }

    pub fn before(&self) -> &[u8] {
        if self.is_changed { &self.before } else { &self.after }
    }

    /// Such as `VkImage#12`.
    pub fn object(&self) -> Option<String> {
        let kind = if self.target.shape.is_some() { "VkImage" } else { "VkBuffer" };
        (self.target.id != 0).then(|| format!("{kind}#{}", self.target.id))
    }

    /// What tells it from the other parts of its image.
    fn qualifiers(&self) -> Vec<String> {
        let (Place::Texels(part), Some(shape)) = (&self.target.place, self.target.shape) else { return Vec::new() };
        let aspect = format!("{:?}", Aspect::from_raw(part.aspect)).to_lowercase().replace('_', "");
        let aspect = (aspect != "color" && !self.target.role.starts_with(&aspect)).then_some(aspect);
        let level = (shape.levels > 1).then(|| format!("level{}", part.level));
        [aspect, level, (shape.layers > 1).then(|| format!("layer{}", part.layer))].into_iter().flatten().collect()
    }

    pub fn title(&self) -> String {
        let name = self.target.name.iter().map(|name| format!("{name:?}"));
        let words = [self.target.role.clone()].into_iter().chain(self.object()).chain(name).chain(self.qualifiers());
        words.collect::<Vec<_>>().join(" ")
    }

    /// A debug name is cut down to what is safe in a file name.
    pub fn stem(&self) -> String {
        let name: String = self.target.name.iter().flat_map(|name| name.chars().take(48)).collect();
        let name = name.split(|own: char| !own.is_ascii_alphanumeric()).filter(|own| !own.is_empty()).map(String::from);
        let object = self.object().map(|object| object.replace('#', ""));
        let words = [self.target.role.clone()].into_iter().chain(object).chain(name).chain(self.qualifiers());
        words.collect::<Vec<_>>().join("-")
    }

    /// The indices of the texels, or of a buffer's words, in which the two differ and which one of them has changed.
    /// What was never written is undefined, and may differ with no harm.
    pub fn differences(&self, other: &Self, tolerance: u8) -> Vec<usize> {
        if self.after == other.after || self.after.len() != other.after.len() {
            return Vec::new();
        }
        let grid = Grid::of(&self.target);
        let size = grid.as_ref().map_or(4, |grid| grid.block_bytes);
        let differs = |(index, (a, b)): &(usize, (&[u8], &[u8]))| {
            let before = [self, other].map(|own| own.before().get(index * size..index * size + a.len()));
            let is_apart =
                || grid.as_ref().map_or_else(|| words_differ(a, b, tolerance), |own| own.differ(a, b, tolerance));
            a != b && before != [Some(*a), Some(*b)] && is_apart()
        };
        self.after.chunks(size).zip(other.after.chunks(size)).enumerate().filter(differs).map(|own| own.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_get_the_tolerance_only_if_they_are_floats() {
        let differ = |a: u32, b: u32, tolerance| words_differ(&a.to_le_bytes(), &b.to_le_bytes(), tolerance);
        let one = 1f32.to_bits();
        assert!(!differ(one, one + 1, 1) && differ(one, one + 1, 0) && differ(one, 1.1f32.to_bits(), 1));
        assert!(differ(0, 1, 9) && differ(1000, 1001, 9));
    }
}
