//! Programs whose frames feed on the ones before, for traces that start in the middle. Each submit is a frame. The
//! first argument is how many to run after the set-up, and the second how many microseconds each takes at least.

use crate::kit::*;
use ash::vk::{self, ImageAspectFlags as Aspect, ImageLayout as Layout, ImageUsageFlags as Usage};
use std::sync::mpsc;
use std::time::Duration;

programs!(feedback, recorded_on_threads, released_late, loaded_attachments, late_queries);

fn frames() -> impl Iterator<Item = u32> {
    let pause = Duration::from_micros(argument(1).unwrap_or(0));
    (0..argument(0).unwrap_or(24) as u32).inspect(move |_| std::thread::sleep(pause))
}

/// A buffer that only the device can reach, which each frame mixes with what the host has written.
struct Chain {
    kernel: Kernel,
    state: Buffer,
    image: Image,
    on_host: Vec<u32>,
}

impl Chain {
    unsafe fn new(gpu: &Gpu) -> Self {
        let (kernel, state, image) = (Kernel::mix(gpu), gpu.local(), Image::new(gpu, &Image::info()));
        gpu.run(|commands| gpu.cmd_fill_buffer(commands, state.handle, 0, BYTES, 0));
        Self { kernel, state, image, on_host: vec![0; WORDS] }
    }

    /// Also makes the state the frame's picture.
    unsafe fn record(&self, gpu: &Gpu, commands: vk::CommandBuffer, set: vk::DescriptorSet, salt: u32) {
        self.kernel.bind(gpu, commands, set, true, salt);
        gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
        barrier(gpu, commands);
        let region = Image::region(Image::EXTENT);
        gpu.cmd_copy_buffer_to_image(commands, self.state.handle, self.image.handle, Layout::GENERAL, &region);
        barrier(gpu, commands);
        self.image.render(gpu, commands, Default::default(), || {});
    }

    fn step(&mut self, input: &[u32], salt: u32) {
        let sums: Vec<_> = self.on_host.iter().zip(input).map(|(sum, word)| sum.wrapping_add(*word)).collect();
        self.on_host = mixed(&sums, salt);
    }
}

/// Two frames are in flight, with command buffers that were recorded once, from a module and layouts long destroyed.
/// Each waits for the semaphores and the event of the one before, and makes and destroys a buffer.
unsafe fn feedback() {
    let gpu = Gpu::new();
    let (mut chain, timeline) = (Chain::new(&gpu), gpu.timeline());
    let event = gpu.own(gpu.create_event(&Default::default(), None));
    let mut slots = [1, 2].map(|seed| {
        let (words, readback) = (noise(seed), gpu.upload(&[]));
        let (input, done) = (gpu.upload(&words), gpu.own(gpu.create_semaphore(&Default::default(), None)));
        let set = chain.kernel.set_of(&gpu, input, chain.state);
        let commands = gpu.record(|commands| {
            chain.record(&gpu, commands, set, 0);
            gpu.copy(commands, chain.state, readback);
        });
        (input, words, readback, commands, gpu.fence(), done, Vec::new())
    });
    gpu.destroy(chain.kernel.module);
    gpu.destroy(chain.kernel.set_layout);
    gpu.set_event(event).unwrap();
    let mut earlier = None;
    for frame in frames() {
        let (input, words, readback, commands, fence, done, expected) = &mut slots[frame as usize % 2];
        if frame >= 2 {
            gpu.wait_for_fences(&[*fence], true, u64::MAX).unwrap();
            gpu.reset_fences(&[*fence]).unwrap();
            gpu.wait(timeline, u64::from(frame) - 1);
            assert!(readback.read(&gpu) == *expected && gpu.get_event_status(event) == Ok(true));
        }
        gpu.upload(&[frame]).free(&gpu);
        let place = frame as usize * 37 % WORDS;
        words[place] = frame;
        input.write(&gpu, place, &[frame]);
        let (waits, signals) = (Vec::from_iter(earlier.replace(*done)), [*done, timeline]);
        let (values, stages, commands) =
            ([0, u64::from(frame) + 1], [vk::PipelineStageFlags::ALL_COMMANDS], [*commands]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let batch = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages[..waits.len()]);
        let batch = batch.command_buffers(&commands).signal_semaphores(&signals).push_next(&mut values);
        gpu.queue_submit(*gpu.queues[0].lock(), &[batch], *fence).unwrap();
        chain.step(words, 0);
        expected.clone_from(&chain.on_host);
    }
    gpu.expect(chain.state, &chain.on_host);
}

/// Three threads take turns. Each is in the middle of a recording at every frame's end, and goes on with it meanwhile.
unsafe fn recorded_on_threads() {
    let gpu = &Gpu::new();
    let (mut chain, words) = (Chain::new(gpu), noise(1));
    let (input, recipe) = (gpu.upload(&words), Chain { on_host: Vec::new(), ..chain });
    std::thread::scope(|scope| {
        let workers = [(); 3].map(|()| {
            let ((ask, asked), (give, given), recipe) = (mpsc::channel(), mpsc::channel(), &recipe);
            let work = move || {
                let set = recipe.kernel.set_of(gpu, input, recipe.state);
                let commands = gpu.record(|commands| {
                    recipe.record(gpu, commands, set, 7);
                    barrier(gpu, commands);
                    let salt = loop {
                        gpu.cmd_set_line_width(commands, 1.0);
                        match asked.recv_timeout(Duration::from_micros(100)) {
                            Err(mpsc::RecvTimeoutError::Timeout) => {}
                            salt => break salt.unwrap_or(0),
                        }
                    };
                    recipe.record(gpu, commands, set, salt);
                });
                give.send(commands)
            };
            scope.spawn(move || while work().is_ok() {});
            (given, ask)
        });
        for frame in frames() {
            let (given, ask) = &workers[frame as usize % 3];
            ask.send(frame).unwrap();
            gpu.submit(given.recv().unwrap(), vk::Fence::null());
            [7, frame].into_iter().for_each(|salt| chain.step(&words, salt));
        }
    });
    gpu.expect(chain.state, &chain.on_host);
}

/// At the end of each frame, its work still waits for the host, which has yet to write what that work reads.
unsafe fn released_late() {
    let gpu = Gpu::new();
    let (mut chain, input, release, done) = (Chain::new(&gpu), gpu.upload(&[]), gpu.timeline(), gpu.timeline());
    let set = chain.kernel.set_of(&gpu, input, chain.state);
    for frame in frames() {
        let (commands, value) = (gpu.record(|commands| chain.record(&gpu, commands, set, 0)), u64::from(frame) + 1);
        gpu.submit_between(0, &[(release, value)], commands, &[(done, value)]);
        input.write(&gpu, 0, &noise(value));
        gpu.signal(release, value);
        gpu.wait(done, value);
        chain.step(&noise(value), 0);
    }
    gpu.expect(chain.state, &chain.on_host);
}

/// An attachment with two levels if it can have them, in its optimal layout. The view is of the last.
unsafe fn attachment(gpu: &Gpu, format: vk::Format, samples: vk::SampleCountFlags) -> Image {
    let (aspect, usage) = match format {
        Image::FORMAT => (Aspect::COLOR, Usage::COLOR_ATTACHMENT),
        _ => (Aspect::DEPTH | Aspect::STENCIL, Usage::DEPTH_STENCIL_ATTACHMENT),
    };
    let level = u32::from(samples == vk::SampleCountFlags::TYPE_1);
    let extent = vk::Extent2D { width: SIDE << level, height: SIDE << level };
    let info = Image::info().format(format).samples(samples).mip_levels(level + 1).extent(extent.into());
    let handle = gpu.own(gpu.create_image(&info.usage(usage), None));
    Image::back(gpu, handle);
    let range = WHOLE.aspect_mask(aspect).base_mip_level(level);
    let change = vk::ImageMemoryBarrier::default().new_layout(Layout::ATTACHMENT_OPTIMAL).image(handle);
    let (all, change) = (vk::PipelineStageFlags::ALL_COMMANDS, [change.subresource_range(range)]);
    gpu.run(|commands| gpu.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &change));
    let view = vk::ImageViewCreateInfo::default().image(handle).view_type(vk::ImageViewType::TYPE_2D);
    Image { handle, view: gpu.own(gpu.create_image_view(&view.format(format).subresource_range(range), None)) }
}

/// Multisampled colour, depth and stencil are never cleared after the first frame, and can only be attachments. Each
/// frame changes some samples of each, and then paints wherever the depth and stencil of all frames so far allow.
unsafe fn loaded_attachments() {
    const DEPTH: vk::Format = vk::Format::D32_SFLOAT_S8_UINT;
    let (gpu, four) = (Gpu::new(), vk::SampleCountFlags::TYPE_4);
    let [color, depth] = [Image::FORMAT, DEPTH].map(|format| attachment(&gpu, format, four));
    let (resolved, readback) = (Image::new(&gpu, &Image::info()), gpu.upload(&[]));
    let lone = attachment(&gpu, DEPTH, vk::SampleCountFlags::TYPE_1);
    let painter = |samples, mask: u32| {
        let counts = vk::StencilOpState::default().fail_op(vk::StencilOp::INCREMENT_AND_WRAP).write_mask(0xff);
        let counts = counts.compare_op(vk::CompareOp::EQUAL).compare_mask(3).reference(3).pass_op(counts.fail_op);
        let tests =
            vk::PipelineDepthStencilStateCreateInfo::default().depth_test_enable(true).stencil_test_enable(true);
        let tests = tests.depth_compare_op(vk::CompareOp::LESS).front(counts).back(counts);
        let formats = vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[Image::FORMAT]);
        let formats = leak(formats.depth_attachment_format(DEPTH).stencil_attachment_format(DEPTH));
        let samples = vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(samples);
        let info =
            vk::GraphicsPipelineCreateInfo { p_next: std::ptr::null(), ..Painter::info(&gpu) }.push_next(formats);
        Painter::new(&gpu, info.depth_stencil_state(&tests).multisample_state(&samples.sample_mask(&[mask])))
    };
    let (painters, plain) = ([1, 6, 13].map(|mask| painter(four, mask)), painter(vk::SampleCountFlags::TYPE_1, 1));
    for frame in frames() {
        let load = if frame == 0 { vk::AttachmentLoadOp::CLEAR } else { vk::AttachmentLoadOp::LOAD };
        let target = |image: Image| {
            let target = vk::RenderingAttachmentInfo::default().image_view(image.view);
            target.image_layout(Layout::ATTACHMENT_OPTIMAL).load_op(load)
        };
        let pass = |commands, color: vk::RenderingAttachmentInfo, depth, painter: Painter, stripe: vk::Rect2D| {
            let (colors, depth) = ([color], target(depth));
            let info = vk::RenderingInfo::default().render_area(Image::EXTENT.into()).layer_count(1);
            gpu.cmd_begin_rendering(
                commands,
                &info.color_attachments(&colors).depth_attachment(&depth).stencil_attachment(&depth),
            );
            let far = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 0.5, stencil: frame } };
            let clear = vk::ClearAttachment::default().aspect_mask(Aspect::DEPTH | Aspect::STENCIL).clear_value(far);
            gpu.cmd_clear_attachments(commands, &[clear], &[vk::ClearRect::default().rect(stripe).layer_count(1)]);
            let black = vk::ClearAttachment::default().aspect_mask(Aspect::COLOR);
            let half = vk::Extent2D { width: SIDE / 2, height: SIDE / 2 }.into();
            gpu.cmd_clear_attachments(commands, &[black], &[vk::ClearRect::default().rect(half).layer_count(1)]);
            painter.draw(&gpu, commands);
            gpu.cmd_end_rendering(commands);
            barrier(&gpu, commands);
        };
        let stripe = |x: u32, y: u32, width, height| vk::Rect2D {
            offset: vk::Offset2D { x: x as i32, y: y as i32 },
            extent: vk::Extent2D { width, height },
        };
        gpu.run(|commands| {
            let (at, average) = (frame * 5 % (SIDE - 4), vk::ResolveModeFlags::AVERAGE);
            let resolving = target(color).resolve_mode(average).resolve_image_view(resolved.view);
            let resolving = resolving.resolve_image_layout(Layout::GENERAL);
            pass(commands, resolving, depth, painters[frame as usize % 3], stripe(0, at, SIDE, 4));
            let kept = target(resolved).image_layout(Layout::GENERAL).load_op(vk::AttachmentLoadOp::LOAD);
            pass(commands, kept, lone, plain, stripe(at, 0, 4, SIDE));
            resolved.copy_to(&gpu, commands, readback);
        });
    }
    leave_picture(readback.read(&gpu).iter().map(|word| word.to_le_bytes()).map(|[r, g, b, _]| [r, g, b]));
}

/// Each frame reads the occlusion query and the timestamp of the frame before, on the host and on the device.
unsafe fn late_queries() {
    let features = vk::PhysicalDeviceFeatures::default().occlusion_query_precise(true);
    let gpu = Setup { features, ..Setup::default() }.open();
    let [samples, times] = [vk::QueryType::OCCLUSION, vk::QueryType::TIMESTAMP].map(|kind| {
        gpu.own(gpu.create_query_pool(&vk::QueryPoolCreateInfo::default().query_type(kind).query_count(2), None))
    });
    let scissored = vk::GraphicsPipelineCreateInfo {
        p_dynamic_state: dynamic(&[vk::DynamicState::SCISSOR]),
        ..Painter::info(&gpu)
    };
    let (painter, image, counts) = (Painter::new(&gpu, scissored), Image::new(&gpu, &Image::info()), gpu.local());
    let (mut expected, wait) = (vec![0; WORDS], vk::QueryResultFlags::WAIT);
    gpu.run(|commands| gpu.cmd_fill_buffer(commands, counts.handle, 0, BYTES, 0));
    for frame in frames() {
        let (own, earlier) = (frame % 2, (frame + 1) % 2);
        if frame > 0 {
            gpu.get_query_pool_results(times, earlier, &mut [0u32], wait).unwrap();
            gpu.get_query_pool_results(samples, earlier, &mut expected[frame as usize..][..1], wait).unwrap();
            assert_eq!(expected[frame as usize], frame * 100);
        }
        gpu.run(|commands| {
            if frame > 0 {
                gpu.cmd_copy_query_pool_results(
                    commands,
                    samples,
                    earlier,
                    1,
                    counts.handle,
                    (4 * frame).into(),
                    4,
                    wait,
                );
            }
            [samples, times].into_iter().for_each(|pool| gpu.cmd_reset_query_pool(commands, pool, own, 1));
            gpu.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, times, own);
            image.render(&gpu, commands, Default::default(), || {
                gpu.cmd_begin_query(commands, samples, own, vk::QueryControlFlags::PRECISE);
                gpu.cmd_set_scissor(commands, 0, &[vk::Extent2D { width: frame + 1, height: 100 }.into()]);
                painter.draw(&gpu, commands);
                gpu.cmd_end_query(commands, samples, own);
            });
        });
    }
    gpu.expect(counts, &expected);
}
