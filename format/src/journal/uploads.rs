//! Large host writes. They go straight to the file, compressed on several cores, and bytes that are there already are
//! only referred to.

use super::{Journal, WATERMARK_BYTES, lock, without_signals};
use crate::file::record::{Batch, RecordKind};
use crate::settings::Compression;
use foldhash::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use xxhash_rust::xxh3::xxh3_128;

/// The size of an upload.
pub const UPLOAD_BYTES: usize = 128 << 10;
/// How many uploads may be stored before their packets are written, so that a reader need not hold more.
pub const UPLOADS_AT_ONCE: usize = 2 * WATERMARK_BYTES / UPLOAD_BYTES;
/// The hashes that are remembered, in each of two generations. They take 9 MiB, and cover 28 GiB.
const REMEMBERED: usize = 112 << 10;
const MOST_THREADS: usize = 4;

pub(super) struct Uploads {
    compression: Compression,
    threads: usize,
    /// The places of records by the hashes of their bytes: the newer generation, and the older.
    known: [HashMap<u128, u64>; 2],
    batches: Vec<Batch>,
}

impl Uploads {
    pub fn new(compression: Compression, cores: usize) -> Self {
        Self { compression, threads: cores.min(MOST_THREADS), known: Default::default(), batches: Vec::new() }
    }

    fn find(&self, hash: u128) -> Option<u64> {
        self.known.iter().find_map(|generation| generation.get(&hash).copied())
    }

    fn remember(&mut self, hash: u128, place: u64) {
        if self.known[0].len() == REMEMBERED {
            self.known.swap(0, 1);
            self.known[0].clear();
        }
        self.known[0].insert(hash, place);
    }
}

impl Journal {
    /// Stores the bytes that `fill` gives for each number below `count`. Gives the numbers in the order of the file.
    pub(super) fn store_uploads<'a>(
        &self,
        thread: u32,
        count: usize,
        fill: &(dyn Fn(usize) -> &'a [u8] + Sync),
    ) -> Vec<usize> {
        let (next, order) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            let (spare, compression) = {
                let mut uploads = lock(&self.uploads);
                (uploads.batches.pop(), uploads.compression)
            };
            let mut batch = spare.unwrap_or_else(|| Batch::new(compression));
            for index in
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count)
            {
                let bytes = fill(index);
                let hash = xxh3_128(bytes);
                let earlier = lock(&self.uploads).find(hash);
                batch.clear();
                match earlier {
                    Some(place) => batch.add(RecordKind::Repeat, thread, place, &[]),
                    None => batch.add(RecordKind::Upload, thread, 0, bytes),
                }
                let place = self.attempt(|file| {
                    let place = file.size_of_records();
                    file.append(batch.bytes())?;
                    self.uploads_stored.fetch_add(1, Ordering::Relaxed);
                    lock(&order).push(index);
                    Ok(place)
                });
                earlier.or(place).into_iter().for_each(|place| lock(&self.uploads).remember(hash, place));
            }
            lock(&self.uploads).batches.push(batch);
        };
        let threads = lock(&self.uploads).threads;
        std::thread::scope(|scope| {
            for _ in 1..threads.min(count / 4) {
                let _ = without_signals(|| {
                    std::thread::Builder::new().name("vktape-upload".into()).spawn_scoped(scope, work)
                });
            }
            work();
        });
        std::mem::take(&mut lock(&order))
    }

    /// Counts uploads whose packets have been written, and lets readers move on if they add up to enough.
    pub(super) fn pass_uploads(&self, bytes: usize) {
        let fresh = {
            let mut drain = lock(&self.drain);
            drain.fresh += bytes;
            drain.fresh
        };
        if fresh >= WATERMARK_BYTES {
            self.drain(true);
        }
    }
}
