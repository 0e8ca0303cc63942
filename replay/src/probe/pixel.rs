//! The commands of a frame that change one pixel.

use super::content::{Content, Grid};
use super::drivers::Duel;
use super::{Child, Request};
use crate::report::{Failed, Stop};
use vktape_format::Reader;
use vktape_format::recording::Run;
use vktape_format::state::inspect::Question;

/// What one command did to the pixel in one image.
pub struct Change {
    pub run: Run,
    pub call: String,
    pub image: String,
    /// Its value before and after, on each driver.
    pub values: Vec<[String; 2]>,
    /// Whether the drivers then disagree beyond the tolerance.
    pub differs: bool,
}

/// Samples that are all alike are shown once.
fn text(grid: &Grid, texels: &[&[u8]]) -> String {
    let shown = if texels.iter().all(|own| *own == texels[0]) { &texels[..texels.len().min(1)] } else { texels };
    let texts: Vec<_> = shown.iter().flat_map(|texel| grid.codec.as_ref().map(|codec| codec.text(texel))).collect();
    if texts.is_empty() { "undefined".into() } else { texts.join(" | ") }
}

impl Duel<'_> {
    /// The first frame that differs, or else the last.
    pub fn frame_of_interest(&mut self) -> Result<u64, Failed> {
        if self.replayers.len() > 1 && self.frames.first() != self.frames.last() {
            self.compare_frames()?;
        }
        if let Some((shot, _)) = self.findings.frame {
            return Ok(shot.0);
        }
        let mut reader = Reader::open(self.trace).map_err(Stop::bad)?;
        reader.while_each(&mut |_, _| {}, |packet| Ok::<_, Stop>(packet.frame <= self.frames.last()))?;
        Ok(reader.frames().clamp(self.frames.last_named(), self.frames.last()))
    }

    pub fn pixel_history(&mut self, frame: u64, at: [u32; 2]) -> Result<Vec<Change>, Failed> {
        let mut children = self.start(Request::Stops(Question::Pixel { frame, at }))?;
        let (mut changes, mut is_covered) = (Vec::new(), false);
        while let Some(stops) = self.hear(&mut children, Child::next_stop)?.into_iter().collect::<Option<Vec<_>>>() {
            is_covered = true;
            for (index, first) in stops[0].contents.iter().enumerate() {
                let Some(grid) = Grid::of(&first.target) else { continue };
                let sides: Vec<&Content> = stops.iter().filter_map(|stop| stop.contents.get(index)).collect();
                let texels: Vec<_> = sides
                    .iter()
                    .map(|own| [own.before(), &own.after].map(|own| grid.column(own, at[0] as usize)))
                    .collect();
                let differ = |a: &[&[u8]], b: &[&[u8]], tolerance| {
                    a.len() != b.len() || a.iter().zip(b).any(|(a, b)| grid.differ(a, b, tolerance))
                };
                if texels.iter().any(|[before, after]| differ(before, after, 0)) {
                    changes.push(Change {
                        run: stops[0].run,
                        call: stops[0].call.clone(),
                        image: first.title(),
                        values: texels.iter().map(|own| own.each_ref().map(|own| text(&grid, own))).collect(),
                        differs: texels.iter().any(|own| differ(&own[1], &texels[0][1], self.tolerance)),
                    });
                }
            }
        }
        let [x, y] = at;
        let nothing = || Stop::bad(format_args!("no command of frame {frame} writes to an image with a pixel {x},{y}"));
        if is_covered { Ok(changes) } else { Err(nothing().into()) }
    }
}
