//! Screenshots and the exported picture, as PNG files.

use crate::Options;
use crate::report::{Result, Stop};
use ash::vk::{self, Format};
use std::path::Path;
use vktape_format::TraceError;
use vktape_format::api::{enum_name, format_info};

pub struct Texels {
    pub format: Format,
    pub extent: vk::Extent2D,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Pictures {
    /// With its frame.
    pub last_presented: Option<(u64, Texels)>,
    pub last_attachment: Option<Texels>,
}

/// A float with a five-bit exponent, this many bits of fraction, and perhaps a sign above them.
fn small_float(bits: u32, fraction_bits: u32) -> f32 {
    let (exponent, fraction) =
        (bits >> fraction_bits & 31, (bits & ((1 << fraction_bits) - 1)) as f32 / (1 << fraction_bits) as f32);
    let size =
        if exponent == 0 { fraction * 2f32.powi(-14) } else { (1.0 + fraction) * 2f32.powi(exponent as i32 - 15) };
    if bits >> (fraction_bits + 5) & 1 == 0 { size } else { -size }
}

/// A texel's red, green and blue as they are stored, cut to eight bits. `None` for a format that is not known here.
fn rgb(format: Format, texel: &[u8]) -> Option<[u8; 3]> {
    let word = |at: usize, size: usize| {
        texel.iter().skip(at).take(size).rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    };
    let byte = |value: f32| (value.clamp(0.0, 1.0) * 255.0).round() as u8;
    let packed = |fields: [(u32, u32); 3]| {
        fields.map(|(shift, bits)| byte((word(0, 4) >> shift & ((1 << bits) - 1)) as f32 / ((1 << bits) - 1) as f32))
    };
    let each = |size: usize, value: &dyn Fn(u32) -> u8| [0, 1, 2].map(|channel| value(word(channel * size, size)));
    Some(match format {
        Format::B8G8R8A8_UNORM | Format::B8G8R8A8_SRGB | Format::B8G8R8_UNORM | Format::B8G8R8_SRGB => {
            [texel[2], texel[1], texel[0]]
        }
        Format::R8G8B8A8_UNORM
        | Format::R8G8B8A8_SRGB
        | Format::R8G8B8A8_UINT
        | Format::A8B8G8R8_UNORM_PACK32
        | Format::A8B8G8R8_SRGB_PACK32
        | Format::R8G8B8_UNORM
        | Format::R8G8B8_SRGB
        | Format::R8G8_UNORM
        | Format::R8_UNORM => each(1, &|value| value as u8),
        Format::A2B10G10R10_UNORM_PACK32 => packed([(0, 10), (10, 10), (20, 10)]),
        Format::A2R10G10B10_UNORM_PACK32 => packed([(20, 10), (10, 10), (0, 10)]),
        Format::R5G6B5_UNORM_PACK16 => packed([(11, 5), (5, 6), (0, 5)]),
        Format::B5G6R5_UNORM_PACK16 => packed([(0, 5), (5, 6), (11, 5)]),
        Format::R16G16B16A16_UNORM | Format::R16G16_UNORM | Format::R16_UNORM => {
            each(2, &|value| byte(value as f32 / 65535.0))
        }
        Format::R16G16B16A16_SFLOAT | Format::R16G16_SFLOAT | Format::R16_SFLOAT => {
            each(2, &|value| byte(small_float(value, 10)))
        }
        Format::R32G32B32A32_SFLOAT | Format::R32G32_SFLOAT | Format::R32_SFLOAT => {
            each(4, &|value| byte(f32::from_bits(value)))
        }
        Format::B10G11R11_UFLOAT_PACK32 => [(0, 6), (11, 6), (22, 5)]
            .map(|(shift, bits)| byte(small_float(word(0, 4) >> shift & ((32 << bits) - 1), bits))),
        _ => return None,
    })
}

impl Texels {
    fn to_rgb(&self) -> Option<Vec<u8>> {
        let texels = self.bytes.chunks_exact(format_info(self.format.as_raw())?.block_size.into());
        Some(texels.map(|texel| rgb(self.format, texel)).collect::<Option<Vec<_>>>()?.into_flattened())
    }

    pub fn write_png(&self, path: &Path) -> Result<()> {
        let cannot = |why: &dyn std::fmt::Display| Stop::bad(format_args!("cannot write {}: {why}", path.display()));
        let format = enum_name("VkFormat", self.format.as_raw()).unwrap_or("its format");
        let pixels = self.to_rgb().ok_or_else(|| cannot(&format_args!("there is no conversion from {format}")))?;
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.extent.width, self.extent.height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(&pixels).and(writer.finish()))
            .map_err(|error| cannot(&error))?;
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        folder.and_then(|()| std::fs::write(path, file)).map_err(|error| cannot(&TraceError::Io(error)))
    }

    /// `nth` counts the images of one present, from 0.
    pub fn write_screenshot(&self, options: &Options, frame: u64, nth: usize) -> Result<()> {
        let suffix = if nth == 0 { String::new() } else { format!("-{}", nth + 1) };
        self.write_png(&options.screenshot_dir.join(format!("frame-{frame}{suffix}.png")))
    }
}

impl Pictures {
    pub fn latest(&self) -> Option<&Texels> {
        self.last_presented.as_ref().map(|last| &last.1).or(self.last_attachment.as_ref())
    }

    pub fn export(&self, options: &Options) -> Result<()> {
        let Some(path) = &options.export_png else { return Ok(()) };
        let picture = self.latest();
        picture
            .ok_or_else(|| {
                Stop::bad("there is no picture to export: nothing was presented, and no colour attachment drawn")
            })?
            .write_png(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orange_is_orange_in_every_kind_of_format() {
        let orange = Some([255, 128, 0]);
        assert_eq!(rgb(Format::B8G8R8A8_SRGB, &[0, 128, 255, 7]), orange);
        assert_eq!(rgb(Format::A2B10G10R10_UNORM_PACK32, &(1023u32 | 513 << 10).to_le_bytes()), orange);
        assert_eq!(rgb(Format::R16G16B16A16_SFLOAT, &[0, 0x40, 0, 0x38, 0, 0xbc, 0, 0]), orange);
        assert_eq!(rgb(Format::B10G11R11_UFLOAT_PACK32, &(15u32 << 6 | 14 << 17).to_le_bytes()), orange);
        assert_eq!(rgb(Format::R32G32_SFLOAT, [1f32, 0.5].map(f32::to_le_bytes).as_flattened()), orange);
        assert_eq!(rgb(Format::D32_SFLOAT, &[0; 4]), None);
    }
}
