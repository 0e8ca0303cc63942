//! Workloads that write to memory which stays mapped.

use crate::kit::*;
use crate::threaded::end_frame;
use ash::vk::MemoryPropertyFlags as Memory;

/// Maps `size` bytes of the first coherent memory type that has the `wanted` properties. Each frame calls `write`, and
/// then has the device read the start of the mapping.
unsafe fn frames(wanted: Memory, size: usize, count: u32, mut write: impl FnMut(u32, &mut [u8])) {
    let gpu = Gpu::new();
    let wanted = wanted | Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
    let Some(&memory_type) = gpu.memory_types(!0, wanted).first() else { unsupported(wanted) };
    let (source, target) = (gpu.buffer_in(memory_type, size as u64).map(&gpu), gpu.local());
    let (commands, fence) = (gpu.record(|commands| gpu.copy(commands, source, target)), gpu.fence());
    for frame in 0..count {
        write(frame, std::slice::from_raw_parts_mut(source.words.cast(), size));
        end_frame(&gpu, commands, fence);
    }
}

/// 400 frames, each with 1,000 writes of 48 bytes at random places in 128 MiB.
pub unsafe fn scatter(memory: Memory, scale: u32) {
    let mut random = fastrand::Rng::with_seed(1);
    frames(memory, 128 << 20, 400 * scale, |_, mapping| {
        for _ in 0..1000 {
            let at = 16 * random.usize(..mapping.len() / 16 - 3);
            random.fill(&mut mapping[at..at + 48]);
        }
    });
}

/// 120 frames, each with four assets of 2 MiB written to a ring of 56 MiB. Three come from a library of sixteen, as
/// when textures are streamed in again; the fourth has never been seen. Half of the bits of an asset are noise.
pub unsafe fn stream(memory: Memory, scale: u32) {
    const ASSET: usize = 2 << 20;
    let mut random = fastrand::Rng::with_seed(2);
    let mut fresh = {
        let mut random = random.fork();
        move |asset: &mut [u8]| {
            for (index, group) in asset.chunks_exact_mut(32).enumerate() {
                group[..16].copy_from_slice(&random.u128(..).to_le_bytes());
                group[16..].fill((index >> 10) as u8);
            }
        }
    };
    let (mut library, mut new) = (vec![0; 16 * ASSET], vec![0; ASSET]);
    fresh(&mut library);
    frames(memory, 28 * ASSET, 120 * scale, |frame, ring| {
        fresh(&mut new);
        for part in 0..4 {
            let asset = if part == 0 { &new } else { &library[ASSET * random.usize(..16)..][..ASSET] };
            ring[(4 * frame as usize + part) % 28 * ASSET..][..ASSET].copy_from_slice(asset);
        }
    });
}
