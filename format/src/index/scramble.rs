//! Writes seeded traces with all that the layer's can have: threads that come and go, handles that are used again,
//! packets in fragments, uploads, and blocks and watermarks that are early or late.

use super::Indexer;
use crate::api::{Flow, Role, Scalar, Type};
use crate::file::Start;
use crate::file::header::{Closing, Word};
use crate::file::output::OutputFile;
use crate::file::packet::{Fragment, Tag};
use crate::file::record::{Batch, RecordKind};
use crate::file::slot::SlotState;
use crate::journal::UPLOAD_BYTES;
use crate::memory::start_of_upload;
use crate::note::{Gpu, Note};
use crate::schema::{CommandDef, Definition, FieldDef, Form, HandleDef, Target};
use crate::settings::Compression;
use std::collections::VecDeque;
use std::path::Path;

const DEVICE: i32 = 3;
const POOL: i32 = 22;
const SET: i32 = 23;

/// Each command takes a device, a pool, a set and some bytes. This is its name, its role and what it gives back.
const COMMANDS: [(&str, Role, i32); 9] = [
    ("makeDevice", Role::Create(0), DEVICE),
    ("makePool", Role::Create(DEVICE), POOL),
    ("makeSet", Role::Create(POOL), SET),
    ("fetchSet", Role::Fetch(DEVICE), SET),
    ("freeSet", Role::Destroy(SET), SET),
    ("resetPool", Role::Empty(POOL), SET),
    ("destroyPool", Role::Destroy(POOL), SET),
    ("vkQueueSubmit", Role::Plain, SET),
    ("draw", Role::Plain, SET),
];

fn definition(id: u16) -> Definition {
    let (name, role, gives) = COMMANDS[usize::from(id)];
    let field = |ty, form, flow| FieldDef { name: "field".into(), ty, form, flow };
    let mut parameters = Vec::from([DEVICE, POOL, SET].map(|kind| field(Type::Handle(kind), Form::Value, Flow::In)));
    parameters.push(field(Type::Scalar(Scalar::Byte), Form::Pointer(Target::List), Flow::In));
    parameters.push(field(Type::Handle(gives), Form::Pointer(Target::One), Flow::Out));
    let (name, canonical, measure) = (name.into(), name.into(), Default::default());
    Definition::Command(id, CommandDef { name, canonical, returns: None, role, parameters, measure, native: None })
}

#[derive(Default)]
struct Thread {
    number: u32,
    time: u64,
    is_in_call: bool,
    has_ended: bool,
    /// The fragments that are in no block yet, and where they start in the stream.
    fragments: VecDeque<Vec<u8>>,
    position: u64,
}

struct Scramble {
    random: fastrand::Rng,
    file: OutputFile,
    batch: Batch,
    indexer: Indexer,
    now: u64,
    defined: [bool; COMMANDS.len()],
    upload_places: Vec<u64>,
    uploads: u64,
}

pub fn write(path: &Path, seed: u64, closing: Closing) {
    let start = Start { ns_per_tick: 0.37, ..Start::default() };
    let mut trace = Scramble {
        random: fastrand::Rng::with_seed(seed),
        file: OutputFile::create(path, &start).unwrap(),
        batch: Batch::new(Compression::Lz4),
        indexer: Indexer { interval: 4000, ..Indexer::new(start.ns_per_tick) },
        now: 0,
        defined: [false; _],
        upload_places: Vec::new(),
        uploads: 0,
    };
    let handle = |kind| Definition::Handle(kind, HandleDef { name: "Handle".into(), of_device: kind != DEVICE });
    trace.define([DEVICE, POOL, SET].map(handle).into());
    let mut threads: Vec<_> = (1..=4).map(|number| Thread { number, ..Thread::default() }).collect();
    for step in 0..4000 {
        let thread = &mut threads[trace.random.usize(..4)];
        match trace.random.u32(..1000) {
            _ if thread.has_ended && thread.fragments.is_empty() => {
                *thread = Thread { number: 5 + step, ..Thread::default() }
            }
            0..=1 => drop(trace.file.add_journal().unwrap()),
            2..=30 => trace.watermark(),
            31..=250 => trace.block(thread),
            _ if thread.has_ended => {}
            _ => trace.act(thread),
        }
    }
    if closing == Closing::Closed {
        trace.indexer.close();
        threads.iter_mut().for_each(|thread| trace.block(thread));
    }
    trace.watermark();
    for Thread { number: thread, fragments, position, .. } in threads.into_iter().filter(|_| closing == Closing::Open) {
        let fits = |size: &mut usize, fragment: Vec<u8>| {
            *size += fragment.len();
            (*size <= crate::file::slot::CAPACITY).then_some(fragment)
        };
        let bytes: Vec<u8> = fragments.into_iter().scan(0, fits).flatten().collect();
        let state = SlotState { thread, committed: bytes.len(), partial: 0, position, following: 0xbad };
        trace.file.add_slot(state, &bytes).unwrap();
    }
    trace.file.set(Word::Closing(closing)).unwrap();
}

impl Scramble {
    fn append(&mut self) {
        self.indexer.append(&mut self.batch, &mut self.file).unwrap();
    }

    fn define(&mut self, definitions: Vec<Definition>) {
        self.batch.add_serialized(RecordKind::Schema, &definitions);
        self.indexer.define(self.file.length(), definitions);
        self.append();
    }

    fn watermark(&mut self) {
        let time = self.now.saturating_sub(self.random.u64(..3) * self.random.u64(..60));
        self.indexer.watermark(&mut self.batch, &mut self.file, time, self.uploads).unwrap();
    }

    fn block(&mut self, thread: &mut Thread) {
        let count = thread.fragments.len().saturating_sub(self.random.usize(..2) * self.random.usize(..3));
        let bytes: Vec<u8> = thread.fragments.drain(..count).flatten().collect();
        if !bytes.is_empty() {
            self.batch.add(RecordKind::Block, thread.number, thread.position, &bytes);
            self.indexer.block(thread.number, thread.position, &bytes);
            thread.position += bytes.len() as u64;
            self.append();
        }
    }

    fn packet(&mut self, thread: &mut Thread, tag: Tag, payload: &[u8]) {
        self.now += if self.random.u32(..300) == 0 { 100_000 } else { self.random.u64(..3) };
        let mut step = u16::try_from(self.now - thread.time).unwrap_or_else(|_| {
            thread.fragments.push_back(Fragment::clock(self.now).into());
            0
        });
        thread.time = self.now;
        let is_split = tag.kind().is_some() && self.random.u32(..4) == 0;
        let mut rest = payload;
        loop {
            let part;
            (part, rest) =
                rest.split_at(if is_split { self.random.usize(..=rest.len()) } else { rest.len() }.min(60_000));
            let fragment =
                Fragment { length: part.len() as u16, tag, more: !rest.is_empty(), step: std::mem::take(&mut step) };
            thread.fragments.push_back([&fragment.encode(), part].concat());
            if rest.is_empty() {
                return;
            }
        }
    }

    /// Handles have few values, so that they are used again, and often name nothing or several objects.
    fn handle(&mut self, values: u64) -> [u8; 8] {
        self.random.u64(1..=values).to_le_bytes()
    }

    fn act(&mut self, thread: &mut Thread) {
        match self.random.u32(..400) {
            0..=1 => {
                thread.has_ended = true;
                self.packet(thread, Tag::THREAD_END, &[]);
            }
            2..=3 => self.upload(thread),
            4..=20 => {
                let note = self.note();
                self.packet(thread, Tag::NOTE, &note.to_bytes());
            }
            21..=30 => self.packet(thread, Tag::MEMORY, &[start_of_upload(1, 1, 0, 3), vec![7; 3]].concat()),
            _ if std::mem::take(&mut thread.is_in_call) => {
                let tag = if self.random.u32(..40) == 0 { Tag::FRAME_OUTPUT } else { Tag::OUTPUT };
                let payload = [&[2], &self.handle(6)[..]].concat();
                self.packet(thread, tag, &payload);
            }
            _ => self.input(thread),
        }
    }

    fn input(&mut self, thread: &mut Thread) {
        let id = self.random.choice([0, 1, 1, 2, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 8, 8, 8]).unwrap();
        if !std::mem::replace(&mut self.defined[usize::from(id)], true) {
            self.define(vec![definition(id)]);
        }
        let mut payload = [self.handle(2), self.handle(6), self.handle(6)].concat();
        let size = if id == 2 && self.random.u32(..100) == 0 { 300_000 } else { self.random.usize(..20) };
        crate::codec::varint(size as u64 + 1, |byte| payload.push(byte));
        payload.resize(payload.len() + size + 1, 0);
        thread.is_in_call = true;
        self.packet(thread, Tag::input(id), &payload);
    }

    fn note(&mut self) -> Note {
        let (handle, name) = (self.random.u64(..2), self.random.u8(..).to_string());
        match self.random.u32(..3) {
            0 => Note::Thread { tid: 1, name },
            1 => Note::GpuUsed { handle },
            _ => Note::Gpu(Gpu { handle, name, driver: String::new(), vendor_id: 0, device_id: 0, api_version: 0 }),
        }
    }

    fn upload(&mut self, thread: &mut Thread) {
        match self.random.choice(&self.upload_places).filter(|_| self.random.bool()) {
            Some(&place) => self.batch.add(RecordKind::Repeat, thread.number, place, &[]),
            None => {
                self.upload_places.push(self.file.size_of_records());
                self.batch.add(RecordKind::Upload, thread.number, 0, &vec![self.random.u8(..); UPLOAD_BYTES]);
            }
        }
        self.uploads += 1;
        self.append();
        self.packet(thread, Tag::UPLOAD, &start_of_upload(1, 1, 0, UPLOAD_BYTES));
    }
}
