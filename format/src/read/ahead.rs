//! Reads and decompresses records ahead of the reader, on threads of their own.

use super::source::{Fetched, Item, Source};
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::{Arc, Mutex};

/// A thread takes records until it has this many, or this many raw bytes. Fewer would cost a wake-up each.
const BATCH_ITEMS: usize = 64;
const BATCH_BYTES: usize = 512 << 10;
const BATCHES_AHEAD: usize = 12;
/// One thread decompresses about as fast as two others can decode and record.
const CORES_PER_THREAD: usize = 4;
const MOST_THREADS: usize = 4;

/// Items, with their places in the file.
type Batch = Vec<(u64, Item)>;

/// What the threads take turns with, until the source has given its last item.
struct Turn {
    source: Box<Source>,
    /// Where each batch will arrive, in the order of the file.
    order: Sender<Receiver<Batch>>,
}

pub(super) struct Ahead {
    order: Receiver<Receiver<Batch>>,
    batch: std::vec::IntoIter<(u64, Item)>,
}

impl Ahead {
    pub fn start(source: Box<Source>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self::on_threads(source, (cores / CORES_PER_THREAD).clamp(1, MOST_THREADS))
    }

    fn on_threads(source: Box<Source>, threads: usize) -> Self {
        let (sender, order) = bounded(BATCHES_AHEAD);
        let turn = Arc::new(Mutex::new(Some(Turn { source, order: sender })));
        for turn in std::iter::repeat_n(turn, threads) {
            let work = move || while unpack_batch(&turn).is_some() {};
            let _ = std::thread::Builder::new().name("vktape-reader".into()).spawn(work);
        }
        Self { order, batch: Vec::new().into_iter() }
    }

    /// `None` after the last item, or if no thread could be had.
    pub fn next(&mut self) -> Option<(u64, Item)> {
        if self.batch.len() == 0 {
            self.batch = self.order.recv().ok()?.recv().ok()?.into_iter();
        }
        self.batch.next()
    }
}

/// `None` once there is no more to read, or nobody to read it for.
fn unpack_batch(turn: &Mutex<Option<Turn>>) -> Option<()> {
    let ((done, arrival), mut fetched, mut bytes, mut is_last) = (bounded(1), Vec::new(), 0, false);
    let mut turn = turn.lock().ok()?;
    let Turn { source, order } = turn.as_mut()?;
    order.send(arrival).ok()?;
    while !is_last && fetched.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
        let (offset, next) = source.fetch();
        match &next {
            Fetched::Packed(packed) => bytes += packed.size(),
            Fetched::Ready(item) => is_last = matches!(item, Item::End { .. } | Item::Damage(_)),
        }
        fetched.push((offset, next));
    }
    let spares = source.spares.clone();
    turn.take_if(|_| is_last);
    drop(turn);
    done.send(fetched.into_iter().map(|(offset, next)| (offset, next.unpack(&spares))).collect()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::Start;
    use crate::file::header::{Closing, Word};
    use crate::file::output::OutputFile;
    use crate::file::record::{self, RecordKind};
    use crate::read::source::Bytes;
    use crate::settings::Compression;

    #[test]
    fn several_threads_give_the_blocks_in_the_order_of_the_file() {
        let (file, mut batch) = (tempfile::tempfile().unwrap(), record::Batch::new(Compression::Lz4));
        let start = Start { ns_per_tick: 1.0, ..Start::default() };
        let mut output = OutputFile::start_in(file.try_clone().unwrap(), &start).unwrap();
        let block = |number: u64| vec![number as u8; (number * 7919 % 60_000) as usize];
        (0..1000).for_each(|number| batch.add(RecordKind::Block, 1, number, &block(number)));
        output.append(batch.bytes()).and_then(|()| output.set(Word::Closing(Closing::Closed))).unwrap();
        let mut ahead = Ahead::on_threads(Box::new(Source::open(Bytes::File(file)).unwrap().0), MOST_THREADS);
        for number in 0..1000 {
            let Some((_, Item::Chunk(chunk))) = ahead.next() else { panic!("block {number} is missing") };
            assert!(chunk.position == number && chunk.bytes == block(number));
        }
        assert!(matches!(ahead.next(), Some((_, Item::End { growing: false }))) && ahead.next().is_none());
    }
}
