//! Pictures from PNG files and from the frame tap, in one form.

use std::path::Path;

#[derive(PartialEq, Eq)]
pub struct Picture {
    pub width: usize,
    /// Rows of RGB.
    pub pixels: Vec<u8>,
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let sum: u64 = self.pixels.iter().copied().map(u64::from).sum();
        write!(out, "{}x{} with sum {sum}", self.width, self.pixels.len() / 3 / self.width)
    }
}

impl Picture {
    #[track_caller]
    pub fn of_png(path: &Path) -> Self {
        let file = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let info = reader.next_frame(&mut bytes).unwrap();
        // Weston's screenshots have divided the colours by whatever alpha the window left.
        let pixels = bytes.chunks(info.color_type.samples()).flat_map(|pixel| {
            let alpha = pixel.get(3).map_or(255, |&alpha| u32::from(alpha));
            [0, 1, 2].map(|channel| ((u32::from(pixel[channel]) * alpha + 127) / 255) as u8)
        });
        Self { width: info.width as usize, pixels: pixels.collect() }
    }

    /// Asserts that two runs showed the same frames. A driver may drop those that are still queued at the end.
    #[track_caller]
    pub fn assert_same_frames(shown: &[Self], again: &[Self]) {
        const QUEUED: usize = 4;
        let both = shown.len().min(again.len());
        assert!(
            both > 0 && shown.len().abs_diff(again.len()) <= QUEUED,
            "{} frames and then {}",
            shown.len(),
            again.len()
        );
        assert_eq!(shown[..both], again[..both]);
    }

    /// The whole frames that the tap has left in a folder, in order.
    pub fn tapped(folder: &Path) -> Vec<Self> {
        let frame = |number: u32| {
            let bytes = std::fs::read(folder.join(number.to_string())).ok()?;
            let (&[a, b, c, d], rest) = bytes.split_first_chunk()?;
            let [width, height] = [[a, b], [c, d]].map(u16::from_le_bytes).map(usize::from);
            let pixels = rest.chunks_exact(4).flat_map(|pixel| [pixel[2], pixel[1], pixel[0]]).collect();
            (rest.len() == 4 * width * height).then_some(Self { width, pixels })
        };
        (1..).map_while(frame).collect()
    }
}
