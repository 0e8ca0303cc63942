//! The routes by which a program brings a driver's bytes to the tables that the device reads.

use super::region::{HOST, LOCAL, Region};
use crate::kit::*;
use ash::vk;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// The driver writes straight into the table's mapping.
    InPlace,
    /// The driver writes into the program's own memory, which holds junk, and the program copies that.
    HostCopy,
    /// By a copy from a staging buffer, in the submit that uses the table.
    Staged,
    /// The same, in a submit of its own. The staging buffer is wiped before the table is used.
    StagedEarlier,
    /// By `vkCmdUpdateBuffer`.
    Update,
}

pub struct Courier {
    route: Route,
    staging: Region,
}

impl Courier {
    pub unsafe fn new(gpu: &Gpu, route: Route) -> Self {
        Self { route, staging: Region::aligned(gpu, Default::default(), BYTES, 256, HOST) }
    }

    /// What the tables must be in.
    pub fn memory(&self) -> vk::MemoryPropertyFlags {
        if matches!(self.route, Route::InPlace | Route::HostCopy) { HOST } else { LOCAL }
    }

    /// Has `fill` write the contents of the tables, brings them there, and runs what `work` records.
    pub unsafe fn deliver<const N: usize>(
        &self,
        gpu: &Gpu,
        tables: [Region; N],
        fill: impl FnOnce([*mut u8; N]),
        work: impl FnOnce(vk::CommandBuffer),
    ) {
        let mut own = tables.map(|table| bytes(&noise(table.size))[..table.size as usize].to_vec());
        let staged: [_; N] = std::array::from_fn(|i| self.staging.part(i as u64 * BYTES / N as u64, tables[i].size));
        fill(match self.route {
            Route::InPlace => tables.map(|table| table.host()),
            Route::Staged | Route::StagedEarlier => staged.map(|part| part.host()),
            Route::HostCopy | Route::Update => own.each_mut().map(|bytes| bytes.as_mut_ptr()),
        });
        let copy = |commands| {
            for (from, to) in staged.iter().zip(tables) {
                let region = vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: to.size };
                gpu.cmd_copy_buffer(commands, from.buffer.handle, to.buffer.handle, &[region]);
            }
        };
        match self.route {
            Route::HostCopy => tables.iter().zip(&own).for_each(|(table, bytes)| table.write(bytes)),
            Route::StagedEarlier => {
                gpu.run(copy);
                self.staging.write(&[0u32; WORDS]);
            }
            _ => {}
        }
        gpu.run(|commands| {
            match self.route {
                Route::Staged => copy(commands),
                Route::Update => tables.iter().zip(&own).for_each(|(table, bytes)| {
                    gpu.cmd_update_buffer(commands, table.buffer.handle, table.offset, bytes);
                }),
                _ => {}
            }
            barrier(gpu, commands);
            work(commands);
        });
    }
}
