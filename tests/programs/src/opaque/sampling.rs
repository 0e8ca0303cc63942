//! What `sample.comp` reads and writes, however its descriptors reach it.

use super::region::{LOCAL, Region};
use crate::kit::*;
use ash::vk::{self, DescriptorType as Kind, ImageUsageFlags as Usage, SamplerAddressMode as Mode};

/// The shader's bindings, in order.
pub const BINDINGS: [Kind; 6] = [
    Kind::SAMPLED_IMAGE,
    Kind::SAMPLER,
    Kind::STORAGE_IMAGE,
    Kind::UNIFORM_TEXEL_BUFFER,
    Kind::STORAGE_BUFFER,
    Kind::COMBINED_IMAGE_SAMPLER,
];
pub const TEXEL: vk::Format = vk::Format::R32_UINT;

/// One of two pictures and one of two samplers. The storage image and the combined descriptor have the others.
#[derive(Clone, Copy)]
pub struct Choice {
    pub picture: usize,
    pub sampler: usize,
}

impl Choice {
    pub const FIRST: Self = Self { picture: 0, sampler: 0 };
    /// Each differs from the one before in one thing, and the last is the first again.
    pub const SIMILAR: [Self; 5] = [
        Self::FIRST,
        Self { picture: 1, sampler: 0 },
        Self { picture: 1, sampler: 1 },
        Self { picture: 0, sampler: 1 },
        Self::FIRST,
    ];

    pub fn at(self, binding: Kind) -> Self {
        let is_other = [Kind::STORAGE_IMAGE, Kind::COMBINED_IMAGE_SAMPLER].contains(&binding);
        if is_other { Self { picture: 1 - self.picture, sampler: 1 - self.sampler } } else { self }
    }

    pub fn sampler_info<'a>(self) -> vk::SamplerCreateInfo<'a> {
        vk::SamplerCreateInfo::default().address_mode_u([Mode::REPEAT, Mode::CLAMP_TO_EDGE][self.sampler])
    }

    fn sampled(self) -> Vec<u32> {
        let (picture, side) = (noise(self.picture as u64), SIDE as usize);
        let column = |x: usize| [x % side, x.min(side - 1)][self.sampler];
        (0..WORDS).map(|i| picture[i - i % side + column(i % side + side / 2)]).collect()
    }
}

pub struct Sampling {
    pub pictures: [Image; 2],
    pub texels: Region,
    pub target: Region,
}

impl Sampling {
    pub unsafe fn new(gpu: &Gpu) -> Self {
        let pictures = [0, 1].map(|seed| {
            let info = Image::info().usage(Usage::SAMPLED | Usage::STORAGE | Usage::TRANSFER_DST);
            let (image, from) = (Image::new(gpu, &info), gpu.upload(&noise(seed)).handle);
            let (layout, region) = (vk::ImageLayout::GENERAL, Image::region(Image::EXTENT));
            gpu.run(|commands| gpu.cmd_copy_buffer_to_image(commands, from, image.handle, layout, &region));
            image
        });
        Self { pictures, texels: Region::holding(gpu, &noise(2)), target: Region::words(gpu, LOCAL) }
    }

    pub fn view_info<'a>(&self, picture: usize) -> vk::ImageViewCreateInfo<'a> {
        let whole = vk::ImageSubresourceRange::default().aspect_mask(COLOR.aspect_mask).level_count(1).layer_count(1);
        let info = vk::ImageViewCreateInfo::default().image(self.pictures[picture].handle);
        info.view_type(vk::ImageViewType::TYPE_2D).format(Image::FORMAT).subresource_range(whole)
    }

    /// Claims that the shader has just run with this choice.
    pub unsafe fn expect(&self, gpu: &Gpu, choice: Choice) {
        let stored = noise(choice.at(Kind::STORAGE_IMAGE).picture as u64);
        let terms = [choice.sampled(), stored, noise(2), choice.at(Kind::COMBINED_IMAGE_SAMPLER).sampled()];
        let sum = |i: usize| terms.iter().zip([1, 3, 5, 7]).map(|(term, by)| u64::from(term[i]) * by).sum::<u64>();
        gpu.expect(self.target.buffer, &(0..WORDS).map(|i| sum(i) as u32).collect::<Vec<_>>());
    }
}
