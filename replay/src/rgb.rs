//! Eight-bit pictures: their PNG files, and how two differ.

use crate::report::{Result, Stop};
use std::path::Path;

#[derive(Clone)]
pub struct Rgb {
    pub width: u32,
    pub pixels: Vec<[u8; 3]>,
}

/// The pixels of two pictures that are further apart than a tolerance.
pub struct Mismatch {
    pub text: String,
    pub picture: Rgb,
}

impl Rgb {
    pub fn height(&self) -> u32 {
        self.pixels.len() as u32 / self.width.max(1)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::read(path).map_err(Stop::cannot("read", path))?;
        let mut decoder = png::Decoder::new(std::io::Cursor::new(file));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let decode = || {
            let mut reader = decoder.read_info()?;
            let mut bytes = vec![0; reader.output_buffer_size().ok_or(png::DecodingError::LimitsExceeded)?];
            let info = reader.next_frame(&mut bytes)?;
            let pixels = bytes[..info.buffer_size()].chunks_exact(info.color_type.samples());
            let pixels = pixels.map(|own| own.first_chunk().copied().unwrap_or([own[0]; 3])).collect();
            Ok::<_, png::DecodingError>(Self { width: info.width, pixels })
        };
        decode().map_err(|error| Stop::bad(format_args!("cannot read {}: {error}", path.display())))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()).and(writer.finish()))
            .map_err(|error| Stop::bad(format_args!("cannot write {}: {error}", path.display())))?;
        write_file(path, &file)
    }

    /// The picture in dim grey, with the chosen pixels in red.
    pub fn marked(&self, is_marked: impl Fn(usize) -> bool) -> Self {
        let dim = |pixel: &[u8; 3]| [(pixel.iter().copied().map(u32::from).sum::<u32>() / 9) as u8; 3];
        let pixels = self.pixels.iter().enumerate().map(|(at, own)| if is_marked(at) { [255, 0, 0] } else { dim(own) });
        Self { width: self.width, pixels: pixels.collect() }
    }

    /// `None` if no more than `outliers` pixels have a channel that is off by more than `tolerance`.
    pub fn mismatch(&self, other: &Self, tolerance: u8, outliers: u64) -> Option<Mismatch> {
        let size = |own: &Self| format!("{}x{}", own.width, own.height());
        if size(self) != size(other) {
            let text = format!("one is {} and the other {}", size(self), size(other));
            return Some(Mismatch { text, picture: self.marked(|_| true) });
        }
        let gap =
            |at: usize| (0..3).fold(0, |most, own| self.pixels[at][own].abs_diff(other.pixels[at][own]).max(most));
        let beyond = || (0..self.pixels.len()).filter(|&at| gap(at) > tolerance);
        let pixels = Some(beyond().count() as u64).filter(|&pixels| pixels > outliers)?;
        let worst = beyond().min_by_key(|&at| u8::MAX - gap(at))?;
        let (x, y, all) = (worst as u32 % self.width, worst as u32 / self.width, self.pixels.len());
        let text = format!("{pixels} of {all} pixels, by up to {} at {x},{y}", gap(worst));
        Some(Mismatch { text, picture: self.marked(|at| gap(at) > tolerance) })
    }
}

/// Makes the folder too.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder.and_then(|()| std::fs::write(path, bytes)).map_err(Stop::cannot("write", path))
}
