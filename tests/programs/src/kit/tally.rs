//! A running hash of what the device saw, beside one of what the host meant it to see.
//!
//! At the end the device's becomes the last colour attachment and the host's the expected picture. So a replay's
//! exported pixels depend on every expectation, by a route that owes nothing to vktape's own checksums.

use super::{BYTES, Buffer, Gpu, Image, Kernel, WORDS, barrier, leave_picture, mixed};
use ash::vk;

pub(super) struct Tally {
    kernel: Kernel,
    set: vk::DescriptorSet,
    seen: Buffer,
    on_device: Buffer,
    on_host: Vec<u32>,
}

impl Tally {
    unsafe fn new(gpu: &Gpu) -> Self {
        let (kernel, seen, on_device) = (Kernel::mix(gpu), gpu.local(), gpu.local());
        gpu.run(|commands| gpu.cmd_fill_buffer(commands, on_device.handle, 0, BYTES, 0));
        Self { kernel, set: kernel.set_of(gpu, seen, on_device), seen, on_device, on_host: vec![0; WORDS] }
    }

    unsafe fn finish(self, gpu: &Gpu) {
        let (image, readback) = (Image::new(gpu, &Image::info()), gpu.upload(&[]));
        gpu.run(|commands| {
            let region = Image::region(Image::EXTENT);
            gpu.cmd_copy_buffer_to_image(
                commands,
                self.on_device.handle,
                image.handle,
                vk::ImageLayout::GENERAL,
                &region,
            );
            barrier(gpu, commands);
            image.render(gpu, commands, Default::default(), || {});
            image.copy_to(gpu, commands, readback);
        });
        assert!(readback.read(gpu) == self.on_host, "the device did not see what the program expected");
        leave_picture(self.on_host.iter().map(|word| word.to_le_bytes()).map(|[r, g, b, _]| [r, g, b]));
    }
}

impl Gpu {
    /// Checks the expectations and draws the picture. Dropping the device does this.
    pub unsafe fn finish_tally(&self) {
        if let Some(tally) = self.tally.lock().take() {
            tally.finish(self);
        }
    }

    /// Claims that the device sees these words in the buffer now.
    pub unsafe fn expect(&self, buffer: Buffer, words: &[u32]) {
        let mut tally = self.tally.lock();
        let tally = tally.get_or_insert_with(|| Tally::new(self));
        self.run(|commands| {
            self.copy(commands, buffer, tally.seen);
            barrier(self, commands);
            tally.kernel.bind(self, commands, tally.set, true, 0);
            self.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
        });
        let sums: Vec<_> = tally.on_host.iter().zip(words).map(|(sum, word)| sum.wrapping_add(*word)).collect();
        tally.on_host = mixed(&sums, 0);
    }
}
