//! Screenshots and the exported picture, as PNG files.

use crate::Options;
use crate::probe::{Message, Shot};
use crate::report::{Result, Stop};
use crate::rgb::Rgb;
use crate::texels::Codec;
use std::path::Path;
use vktape_driver::readback::Picture;
use vktape_format::api::enum_name;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Texels {
    /// A `VkFormat`.
    format: i32,
    width: u32,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Pictures {
    /// With its frame.
    pub last_presented: Option<(u64, Texels)>,
    pub last_attachment: Option<Texels>,
}

impl Texels {
    pub fn new(picture: &Picture, bytes: &[u8]) -> Self {
        Self { format: picture.format.as_raw(), width: picture.extent.width, bytes: bytes.into() }
    }

    pub fn to_rgb(&self) -> Result<Rgb> {
        let name = enum_name("VkFormat", self.format).unwrap_or("its format");
        let codec =
            Codec::of(self.format).ok_or_else(|| Stop::bad(format_args!("a picture cannot be made from {name}")))?;
        Ok(Rgb {
            width: self.width,
            pixels: self.bytes.chunks_exact(codec.bytes).map(|texel| codec.rgb(texel)).collect(),
        })
    }

    pub fn write_png(&self, path: &Path) -> Result<()> {
        self.to_rgb()?.write(path)
    }

    /// `nth` counts the images of one present, from 0.
    pub fn write_screenshot(&self, options: &Options, frame: u64, nth: usize) -> Result<()> {
        if options.probe.is_none() {
            return self.write_png(&options.screenshot_dir.join(Shot(frame, nth).file_name()));
        }
        Message::Frame(Shot(frame, nth), self.clone()).send();
        Ok(())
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
