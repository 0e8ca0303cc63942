//! What the bits of a texel mean, as its format's name says.

use vktape_format::api::{enum_name, format_info};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unorm,
    Snorm,
    Uint,
    Sint,
    Float,
    /// Without a sign, and perhaps with an exponent that the channels share.
    Ufloat,
}

#[derive(Clone, Copy, Debug)]
pub struct Channel {
    /// `R`, `G`, `B`, `A`, `D` or `S`.
    pub letter: char,
    pub bits: u32,
    shift: u32,
}

#[derive(Clone, Debug)]
pub struct Codec {
    pub bytes: usize,
    pub number: Number,
    pub is_packed: bool,
    /// In the order of the format's name.
    pub channels: Vec<Channel>,
    exponent: Option<Channel>,
    rgb: [Option<Channel>; 3],
}

/// A float with a five-bit exponent, this many bits of fraction, and perhaps a sign above them.
fn small_float(bits: u64, fraction_bits: u32) -> f64 {
    let fraction = (bits & ((1 << fraction_bits) - 1)) as f64 / f64::from(1 << fraction_bits);
    let size = match bits >> fraction_bits & 31 {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1.0 + fraction) * 2f64.powi(exponent as i32 - 15),
    };
    if bits >> (fraction_bits + 5) & 1 == 0 { size } else { -size }
}

pub fn to_byte(value: f64) -> u8 {
    (value.clamp(0.0, 1.0) * 255.0).round() as u8
}

/// Whether two values are further apart than `tolerance` in 255 of the larger, or of 1.
pub fn are_apart(a: f64, b: f64, tolerance: u8) -> bool {
    // A hair more, so that eight-bit values which are exactly that far apart are not.
    let allowed = f64::from(tolerance) * 1.000_001 / 255.0 * a.abs().max(b.abs()).max(1.0);
    if a.is_finite() && b.is_finite() { (a - b).abs() > allowed } else { a != b && !(a.is_nan() && b.is_nan()) }
}

impl Channel {
    fn raw(&self, texel: &[u8]) -> u64 {
        let bytes = &texel[self.shift as usize / 8..(self.shift + self.bits).div_ceil(8) as usize];
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        word >> (self.shift % 8) & u64::MAX >> (64 - self.bits)
    }
}

impl Codec {
    /// `None` for a format with blocks, planes or two aspects.
    pub fn of(format: i32) -> Option<Self> {
        let info = format_info(format).filter(|info| info.block_extent.iter().all(|&side| side <= 1))?;
        let (layout, rest) = enum_name("VkFormat", format)?.strip_prefix("VK_FORMAT_")?.split_once('_')?;
        let (layout, rest) = if layout == "X8" { ("X8D24", rest.strip_prefix("D24_")?) } else { (layout, rest) };
        let number = match rest.split('_').next()? {
            "UNORM" | "SRGB" => Number::Unorm,
            "SNORM" => Number::Snorm,
            "UINT" | "USCALED" => Number::Uint,
            "SINT" | "SSCALED" => Number::Sint,
            "SFLOAT" => Number::Float,
            "UFLOAT" => Number::Ufloat,
            _ => return None,
        };
        let (is_packed, total, mut used, mut channels) =
            (rest.contains("_PACK"), 8 * u32::from(info.block_size), 0, Vec::new());
        let sizes = layout.split(char::is_alphabetic).skip(1);
        for (letter, bits) in layout.chars().filter(|own| own.is_alphabetic()).zip(sizes) {
            let bits: u32 = bits.parse().ok()?;
            used += bits;
            channels.push(Channel {
                letter,
                bits,
                shift: if is_packed { total.checked_sub(used)? } else { used - bits },
            });
        }
        let find = |letter| channels.iter().find(|own| own.letter == letter).copied();
        let (exponent, rgb) = (find('E'), ['R', 'G', 'B'].map(find));
        let is_whole = used == total && (is_packed || find('X').is_none());
        channels.retain(|own| !['X', 'E'].contains(&own.letter));
        is_whole.then_some(Self { bytes: info.block_size.into(), number, is_packed, channels, exponent, rgb })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    pub fn value(&self, texel: &[u8], channel: &Channel) -> f64 {
        let (raw, unused) = (channel.raw(texel), 64 - channel.bits);
        let signed = ((raw << unused) as i64 >> unused) as f64;
        match (self.number, channel.bits, self.exponent) {
            (_, _, Some(exponent)) => raw as f64 * 2f64.powi(exponent.raw(texel) as i32 - 24),
            (Number::Unorm, ..) => raw as f64 / (u64::MAX >> unused) as f64,
            (Number::Snorm, ..) => (signed / (i64::MAX >> unused) as f64).max(-1.0),
            (Number::Uint, ..) => raw as f64,
            (Number::Sint, ..) => signed,
            (Number::Float, 16, _) => small_float(raw, 10),
            (Number::Float, 32, _) => f32::from_bits(raw as u32).into(),
            (Number::Float, ..) => f64::from_bits(raw),
            (Number::Ufloat, bits, _) => small_float(raw, bits - 5),
        }
    }

    /// Red, green and blue as they are stored, cut to eight bits.
    pub fn rgb(&self, texel: &[u8]) -> [u8; 3] {
        self.rgb.map(|channel| match channel {
            None => 0,
            Some(own) if own.bits == 8 && self.number == Number::Unorm => texel[own.shift as usize / 8],
            Some(own) if self.is_integer() => self.value(texel, &own) as u8,
            Some(own) => to_byte(self.value(texel, &own)),
        })
    }

    /// Integers must be equal, whatever the tolerance.
    pub fn differ(&self, a: &[u8], b: &[u8], tolerance: u8) -> bool {
        self.channels.iter().any(|own| match self.is_integer() {
            true => own.raw(a) != own.raw(b),
            false => are_apart(self.value(a, own), self.value(b, own), tolerance),
        })
    }

    /// In the order red, green, blue, alpha. Eight-bit channels count to 255.
    pub fn text(&self, texel: &[u8]) -> String {
        let channels = "RGBADS".chars().flat_map(|letter| self.channels.iter().find(|own| own.letter == letter));
        let text = |own: &Channel| match self.number {
            Number::Unorm if own.bits == 8 => own.raw(texel).to_string(),
            Number::Uint | Number::Sint => self.value(texel, own).to_string(),
            _ => (self.value(texel, own) as f32).to_string(),
        };
        channels.map(text).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ash::vk::Format;

    fn codec(format: Format) -> Codec {
        Codec::of(format.as_raw()).unwrap()
    }

    #[test]
    fn orange_is_orange_in_every_kind_of_format() {
        let texels: [(Format, &[u8]); 8] = [
            (Format::B8G8R8A8_SRGB, &[0, 128, 255, 7]),
            (Format::A8B8G8R8_UNORM_PACK32, &[255, 128, 0, 7]),
            (Format::R8G8_UINT, &[255, 128]),
            (Format::A2B10G10R10_UNORM_PACK32, &(1023u32 | 513 << 10).to_le_bytes()),
            (Format::R16G16B16A16_SFLOAT, &[0, 0x40, 0, 0x38, 0, 0xbc, 0, 0]),
            (Format::B10G11R11_UFLOAT_PACK32, &(15u32 << 6 | 14 << 17).to_le_bytes()),
            (Format::E5B9G9R9_UFLOAT_PACK32, &(16u32 << 27 | 128 << 9 | 256).to_le_bytes()),
            (Format::R32G32_SFLOAT, &[1f32, 0.5].map(f32::to_le_bytes).concat()),
        ];
        for (format, texel) in texels {
            assert_eq!(codec(format).rgb(texel), [255, 128, 0], "{format:?}");
        }
        let unknown = [Format::BC1_RGB_UNORM_BLOCK, Format::D24_UNORM_S8_UINT, Format::G8_B8R8_2PLANE_420_UNORM];
        assert!(unknown.iter().all(|format| Codec::of(format.as_raw()).is_none()));
    }

    #[test]
    fn texels_differ_by_their_values() {
        let (bytes, depth) = (codec(Format::R8_UNORM), codec(Format::X8_D24_UNORM_PACK32));
        assert!((0..253).all(|low| !bytes.differ(&[low], &[low + 2], 2) && bytes.differ(&[low], &[low + 3], 2)));
        assert!(!depth.differ(&[1, 2, 3, 4], &[1, 2, 3, 99], 0) && depth.differ(&[1, 2, 3, 4], &[2, 2, 3, 4], 0));
        assert!(codec(Format::R8_UINT).differ(&[1], &[2], 9));
        assert!(are_apart(f64::NAN, 1.0, 255) && !are_apart(f64::NAN, -f64::NAN, 0));
        assert_eq!(codec(Format::R8G8_SNORM).text(&[0x80, 0x7f]), "-1 1");
    }
}
