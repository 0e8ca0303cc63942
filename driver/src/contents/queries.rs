//! Events and query results. Nothing can write a result, so an occlusion query is given its count by drawing that many samples, and
//! any other is only made available.

use super::Mover;
use super::kit::{Target, begin_drawing};
use crate::Intervals;
use ash::prelude::VkResult;
use ash::vk::{self, QueryResultFlags as Flags, QueryType as Kind};
use vktape_format::snapshot::QueryStates;

/// Every device has framebuffers of this width and height.
const SIDE: u64 = 4096;
const MOST_SAMPLES: u64 = 64 * SIDE * SIDE;

impl Mover {
    /// Whether queries of this kind can be made available again.
    pub fn can_restore(kind: Kind) -> bool {
        let counting = [Kind::PIPELINE_STATISTICS, Kind::TRANSFORM_FEEDBACK_STREAM_EXT, Kind::PRIMITIVES_GENERATED_EXT];
        kind == Kind::OCCLUSION || kind == Kind::TIMESTAMP || counting.contains(&kind)
    }

    /// The host cannot set every event, so the device does.
    pub fn set_event(&mut self, event: vk::Event) {
        // SAFETY: the command buffer is recording, and the mover's user vouches for the event.
        self.steps.push(Box::new(move |device, commands| unsafe {
            device.cmd_set_event(commands, event, vk::PipelineStageFlags::ALL_COMMANDS)
        }));
    }

    /// `reset` has the queries that have ever been, and each gives this many values.
    pub fn read_queries(&self, pool: vk::QueryPool, values: u32, reset: &Intervals) -> VkResult<QueryStates> {
        let (mut states, words) = (QueryStates::default(), values as usize + 1);
        for range in reset.iter().map(|range| range.start as u32..range.end as u32) {
            let mut results = vec![0u64; range.len() * words];
            let (size, flags) = (size_of_val(&*results), Flags::TYPE_64 | Flags::WITH_AVAILABILITY);
            let (device, count, data) = (&self.gpu.device, range.len() as u32, results.as_mut_ptr().cast());
            let get = device.fp_v1_0().get_query_pool_results;
            // SAFETY: the pool has these queries, and the results have room.
            match unsafe { get(device.handle(), pool, range.start, count, size, data, 8 * words as u64, flags) } {
                vk::Result::SUCCESS | vk::Result::NOT_READY => {}
                error => return Err(error),
            }
            let available = range.clone().zip(results.chunks(words)).filter(|(_, own)| own[words - 1] != 0);
            states.available.extend(available.map(|(query, own)| (query, own[0])));
            states.reset.push(range);
        }
        Ok(states)
    }

    /// `control` has the flag for precise occlusion queries if the device does.
    pub fn write_queries(
        &mut self,
        pool: vk::QueryPool,
        kind: Kind,
        states: QueryStates,
        control: vk::QueryControlFlags,
    ) -> VkResult<()> {
        let size = vk::Extent2D { width: SIDE as u32, height: SIDE as u32 };
        let mut canvas = None;
        if kind == Kind::OCCLUSION && states.available.iter().any(|own| own.1 > 0) {
            let drawing = self.kit.drawing(Target::default(), None)?;
            // SAFETY: the pass has no attachments.
            canvas = Some((drawing, unsafe { self.kit.framebuffer(drawing.0, &[], size) }?));
        }
        let control = if kind == Kind::OCCLUSION { control } else { Default::default() };
        // SAFETY: the command buffer is recording, and the mover's user vouches for the pool.
        self.steps.push(Box::new(move |device, commands| unsafe {
            states
                .reset
                .iter()
                .for_each(|range| device.cmd_reset_query_pool(commands, pool, range.start, range.len() as u32));
            for (query, value) in states.available.into_iter().filter(|_| Self::can_restore(kind)) {
                if kind == Kind::TIMESTAMP {
                    device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, query);
                    continue;
                }
                device.cmd_begin_query(commands, pool, query, control);
                let mut left = value.min(MOST_SAMPLES);
                while let Some((drawing, framebuffer)) = canvas.filter(|_| left > 0) {
                    let (width, height) = (left.min(SIDE), (left / SIDE).clamp(1, SIDE));
                    let area = vk::Extent2D { width: width as u32, height: height as u32 }.into();
                    begin_drawing(device, commands, drawing, (framebuffer, size), area);
                    device.cmd_draw(commands, 3, 1, 0, 0);
                    device.cmd_end_render_pass(commands);
                    left -= width * height;
                }
                device.cmd_end_query(commands, pool, query);
            }
        }));
        Ok(())
    }
}
