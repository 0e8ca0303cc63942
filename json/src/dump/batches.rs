//! Writes JSON Lines in batches on other threads, since writing a packet takes twice as long as reading it.

use super::Printer;
use super::jsonl::{Head, line};
use crate::writer::Json;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use vktape_format::codec::CodecError;
use vktape_format::objects::Mention;
use vktape_format::schema::Schema;
use vktape_format::{Packet, PacketKind};

/// A larger packet is written as it is read, so that its text is never held whole.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_LINES: usize = 4096;
const MOST_THREADS: usize = 3;
const BATCHES_A_THREAD: usize = 3;

#[derive(Default)]
struct Batch {
    /// Each with where its payload and its mentions end.
    heads: Vec<(Head, usize, usize)>,
    payloads: Vec<u8>,
    mentions: Vec<Mention>,
    text: Vec<u8>,
}

impl Batch {
    /// Leaves the batch empty but for its text.
    fn write(&mut self, schema: &Schema) {
        self.text.clear();
        let (mut json, mut payload, mut mention) = (Json::new(&mut self.text), 0, 0);
        for (head, payload_end, mention_end) in self.heads.drain(..) {
            // The tracker has read each packet through, so reading it again cannot fail.
            let _ = line(
                &mut json,
                schema,
                &head,
                &self.payloads[payload..payload_end],
                &self.mentions[mention..mention_end],
            );
            (payload, mention) = (payload_end, mention_end);
        }
        let _ = json.finish();
        self.payloads.clear();
        self.mentions.clear();
    }
}

struct Worker {
    work: Sender<(Batch, Arc<Schema>)>,
    done: Receiver<Batch>,
}

impl Worker {
    fn start() -> Option<Self> {
        let ((work, due), (finished, done)) = (channel::<(Batch, Arc<Schema>)>(), channel());
        let run = move || {
            for (mut batch, schema) in due {
                batch.write(&schema);
                let _ = finished.send(batch);
            }
        };
        std::thread::Builder::new().name("vktape-writer".into()).spawn(run).ok().map(|_| Self { work, done })
    }
}

#[derive(Default)]
pub struct JsonLines {
    batch: Batch,
    /// A copy of the reader's, for the workers.
    schema: Arc<Schema>,
    /// The command of each thread's latest Input.
    commands: HashMap<u32, u16>,
    /// Started when the first batch is full.
    workers: Option<Vec<Worker>>,
    /// The worker of each batch that has been handed over, oldest first.
    waiting: VecDeque<usize>,
}

impl JsonLines {
    fn hand_over(&mut self, out: &mut Json, schema: &Schema) {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let start = || std::iter::from_fn(Worker::start).take(cores().min(MOST_THREADS)).collect();
        let count = self.workers.get_or_insert_with(start).len();
        if count == 0 {
            return self.finish(out, schema);
        }
        if self.schema.size() != schema.size() {
            self.schema = Arc::new(schema.clone());
        }
        let next = self.waiting.back().map_or(0, |last| (last + 1) % count);
        let spare = (self.waiting.len() == BATCHES_A_THREAD * count).then(|| self.collect(out)).flatten();
        let batch = std::mem::replace(&mut self.batch, spare.unwrap_or_default());
        let worker = self.workers.iter().flatten().nth(next);
        worker.and_then(|own| own.work.send((batch, self.schema.clone())).ok()).expect("a writing thread has failed");
        self.waiting.push_back(next);
    }

    /// Waits for the oldest batch that has been handed over, and passes its text on.
    fn collect(&mut self, out: &mut Json) -> Option<Batch> {
        let batch = self.workers.as_ref()?[self.waiting.pop_front()?].done.recv().expect("a writing thread has failed");
        out.lines(&batch.text);
        Some(batch)
    }
}

impl Printer for JsonLines {
    fn packet(&mut self, out: &mut Json, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError> {
        let command = match packet.kind {
            PacketKind::Input => Some(*self.commands.entry(packet.thread).insert_entry(packet.tag.0).get()),
            PacketKind::Output => self.commands.remove(&packet.thread),
            PacketKind::Memory | PacketKind::Note => None,
        };
        let head = Head::of(packet, command);
        if packet.payload.len() > BATCH_BYTES {
            self.finish(out, packet.schema);
            return line(out, packet.schema, &head, packet.payload, mentions);
        }
        let batch = &mut self.batch;
        batch.payloads.extend_from_slice(packet.payload);
        batch.mentions.extend_from_slice(mentions);
        batch.heads.push((head, batch.payloads.len(), batch.mentions.len()));
        if batch.payloads.len() >= BATCH_BYTES || batch.heads.len() >= BATCH_LINES {
            self.hand_over(out, packet.schema);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Json, schema: &Schema) {
        self.batch.write(schema);
        while self.collect(out).is_some() {}
        out.lines(&self.batch.text);
    }
}
