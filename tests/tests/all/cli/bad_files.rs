//! Files that are not traces, are damaged, or are over a limit, get a clear answer from every reader.

use super::forged::{Forge, varint};
use serde_json::{Value, json};
use std::ops::Range;
use vktape_format::codec::CodecError;
use vktape_format::crash::{Cause, Report};
use vktape_format::file::header;
use vktape_format::file::packet::Tag;
use vktape_format::file::record::{self, RecordHeader};
use vktape_format::filter::Selection;
use vktape_format::schema::{Definition, EnumDef};
use vktape_format::{PacketKind, Reader, Writer, limits};
use vktape_json::dump::{Format, dump};
use vktape_json::perfetto;
use vktape_tests::{Finished, Rig};

#[test]
fn a_file_that_cannot_be_opened_gets_one_line_and_status_2() {
    let rig = Rig::null();
    Forge::new(&rig).exit();
    let mut newer = std::fs::read(rig.path("trace")).unwrap();
    newer[8..16].copy_from_slice(&[9u32.to_le_bytes(), (!9u32).to_le_bytes()].concat());
    for (name, bytes) in [("empty", &b""[..]), ("text", b"not a trace"), ("newer", &newer), ("folder/file", b"")] {
        rig.write(name, bytes);
    }
    rig.run("mkfifo pipe").exits(0);
    for (name, words) in [
        ("missing", "No such file or directory"),
        ("empty", "the file is empty"),
        ("text", "not a vktape trace"),
        ("newer", "written in trace format 9"),
        ("folder", "Is a directory"),
        ("pipe", ""),
    ] {
        for command in [
            "info",
            "info --json",
            "dump",
            "dump --format perfetto",
            "view",
            "view --html out",
            "crash",
            "crash --json",
            "crash --bundle out",
            "reduce -o out",
            "compress -o out",
        ] {
            let finished =
                rig.run(&format!("vktape {command} {name}")).exits(2).says(&format!("vktape: {name}: {words}"));
            assert_eq!((finished.stderr.lines().count(), &*finished.stdout), (1, ""), "{finished}");
        }
    }
    assert!(!rig.path("out").exists());
}

/// What the readers make of these bytes: the dump, and whether the trace is complete. `None` if it does not open.
fn read(bytes: &[u8]) -> Option<(Vec<u8>, bool)> {
    let open = || Reader::from_bytes(bytes.to_vec());
    let (report, mut lines) = (Report::of(open, &mut |_, _| {}).ok()?, Vec::new());
    let outcome = dump(&mut open().unwrap(), Selection::default(), Format::JsonLines, &mut lines, &mut |_, _| {});
    assert_eq!(outcome.is_err(), report.summary.damage.is_some());
    let timeline =
        perfetto::dump(&mut open().unwrap(), open().unwrap(), Selection::default(), &mut Vec::new(), &mut |_, _| {});
    assert_eq!(timeline.is_err(), outcome.is_err());
    assert!(outcome.is_ok() || report.cause == Cause::Unknown, "damage must not look like a crash");
    assert_eq!(vktape_json::crash::text(&report).contains("damaged near byte"), outcome.is_err());
    Some((lines, report.summary.is_complete()))
}

/// A real trace, small enough to be read once for each of its bytes.
fn captured(program: &str, status: i32) -> (Rig, Vec<u8>) {
    let rig = Rig::null();
    rig.capture("--compression zstd", program).exits(status);
    let bytes = std::fs::read(rig.path("trace")).unwrap();
    (rig, bytes)
}

#[test]
fn a_trace_that_is_cut_or_has_a_byte_changed_gives_only_what_is_right() {
    let (_, whole) = captured("programs instance-only", 0);
    let (right, is_complete) = read(&whole).unwrap();
    assert!(is_complete && !right.is_empty());
    let mut random = fastrand::Rng::with_seed(3);
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= random.u8(1..);
        for (lines, is_complete) in [read(&whole[..at]), read(&changed)].into_iter().flatten() {
            assert!(right.starts_with(&lines) && !is_complete, "at byte {at}");
        }
    }
}

#[test]
fn a_cut_trace_gives_what_precedes_the_cut_and_says_where_it_is() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    (0..200_000).for_each(|_| _ = forge.call("vkCmdDraw", json!({})));
    forge.exit();
    let whole = std::fs::read(rig.path("trace")).unwrap();
    let last_block = records(&whole).into_iter().rfind(|(header, _)| header.kind == record::RecordKind::Block);
    rig.write("trace", &whole[..last_block.unwrap().1.end - 8]);
    let info = rig.run("vktape info trace --json").exits(0).json();
    let calls = info["calls"].as_u64().unwrap();
    assert!((100_000..200_000).contains(&calls) && info["complete"] == false, "{info}");
    let words = format!("damaged near byte {}, after call {calls}", info["damage"]["offset"]);
    let dump = rig.run("vktape dump trace").exits(2).says(&words);
    assert_eq!(dump.stdout.lines().count() as u64, 1 + calls);
    rig.run("vktape crash trace").exits(0).says(&words);
}

/// Where each record lies in a trace, its header included.
fn records(bytes: &[u8]) -> Vec<(RecordHeader, Range<usize>)> {
    let at = |start: usize| {
        let header = RecordHeader::parse(bytes.get(start..)?.first_chunk()?)?;
        Some((header, start..start + record::HEADER_SIZE + header.stored_size as usize))
    };
    std::iter::successors(at(header::SIZE as usize), |(_, range)| at(range.end)).collect()
}

#[test]
fn changed_bytes_in_a_journal_cause_no_panic() {
    let (_, whole) = captured("programs unreadable-shader", 128 + libc::SIGSEGV);
    let journals = records(&whole).into_iter().filter(|(header, _)| header.kind == record::RecordKind::Journal);
    let used: Vec<_> = journals.flat_map(|(_, range)| range).filter(|&at| whole[at] != 0).collect();
    let (right, mut random) = (read(&whole).unwrap().0, fastrand::Rng::with_seed(5));
    let differs = |_: &u32| {
        let mut changed = whole.clone();
        (0..random.u32(1..4)).for_each(|_| changed[used[random.usize(..used.len())]] = random.u8(..));
        read(&changed).unwrap().0 != right
    };
    assert!((0..1000).filter(differs).count() > 100, "the changes missed the packets");
}

/// Runs a reader under a cap of 1 GiB of address space and 20 s of processor time.
fn capped(rig: &Rig, command: &str) -> Finished {
    rig.job("sh -c").arg(format!("ulimit -v 1048576; ulimit -t 20; exec vktape {command} trace")).run()
}

#[track_caller]
fn is_refused(rig: &Rig, why: impl ToString) {
    let why = why.to_string();
    assert_eq!(capped(rig, "dump --format jsonl").exits(2).says(&why).stderr.lines().count(), 1);
    assert_eq!(capped(rig, "crash --json").exits(0).says(&why).json()["complete"], false);
}

fn with_packet(rig: &Rig, command: &str, payload: &[u8]) {
    let mut forge = Forge::new(rig);
    forge.input(command, payload);
    forge.exit();
}

#[test]
fn a_count_beyond_the_packet_or_the_limit_is_refused() {
    let rig = Rig::null();
    let fences = |count: usize, present: usize| {
        let mut payload = vec![0; 12];
        varint(&mut payload, count as u64 + 1);
        payload.resize(payload.len() + 8 * present, 1);
        payload
    };
    with_packet(&rig, "vkResetFences", &fences(1 << 60, 1));
    is_refused(&rig, CodecError::Short);
    with_packet(&rig, "vkResetFences", &fences(4 * limits::HANDLES, 4 * limits::HANDLES));
    is_refused(&rig, "the limit on the handles of one call");
}

#[test]
fn a_packet_or_a_record_over_its_limit_is_refused() {
    let rig = Rig::null();
    with_packet(&rig, "vkCmdUpdateBuffer", &vec![0; limits::PACKET_BYTES + (1 << 20)]);
    is_refused(&rig, "a packet is over the size limit");

    Forge::new(&rig).exit();
    let mut bytes = std::fs::read(rig.path("trace")).unwrap();
    let Range { start, end } = records(&bytes)[1].1;
    let (header, stored) = bytes[start..end].split_first_chunk_mut().unwrap();
    header[20..24].copy_from_slice(&u32::MAX.to_le_bytes());
    let checksum = record::checksum(header, stored);
    header[24..].copy_from_slice(&checksum);
    rig.write("trace", bytes);
    is_refused(&rig, "a record's header is malformed");
}

#[test]
fn a_trace_without_watermarks_is_refused_before_it_fills_memory() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    (0..3 * (limits::PENDING_BYTES >> 20)).for_each(|_| forge.packet(Tag::MEMORY, &[0; 1 << 20]));
    forge.exit();
    let bytes = std::fs::read(rig.path("trace")).unwrap();
    let kept = records(&bytes).into_iter().filter(|(header, _)| header.kind != record::RecordKind::Watermark);
    let kept = std::iter::once(0..header::SIZE as usize).chain(kept.map(|(_, range)| range));
    rig.write("trace", kept.map(|range| &bytes[range]).collect::<Vec<_>>().concat());
    is_refused(&rig, "too much lies between two watermarks");
}

#[test]
fn a_schema_over_its_limit_is_refused() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    let values: Vec<_> = (0..1 << 13).map(|value| (value, "A".repeat(128))).collect();
    for id in 0..=(limits::SCHEMA_BYTES >> 20) as u16 {
        let def = EnumDef { name: "Large".into(), flags: false, size: 4, values: values.clone() };
        forge.writer.define(&[Definition::Enum(u16::MAX - id, def)]);
    }
    forge.exit();
    is_refused(&rig, "the schema is malformed or too large");
}

#[test]
fn a_packet_just_within_its_limit_is_read_under_the_cap() {
    let rig = Rig::null();
    let (mut payload, size) = (vec![0; 32], limits::PACKET_BYTES - 64);
    varint(&mut payload, size as u64 + 1);
    payload.resize(payload.len() + size, 0);
    with_packet(&rig, "vkCmdUpdateBuffer", &payload);
    capped(&rig, "dump --format jsonl >/dev/null").exits(0);
    capped(&rig, "crash").exits(0).says(&format!("{size} in all"));
}

#[test]
fn a_chain_that_is_too_long_or_too_deep_is_refused() {
    let rig = Rig::null();
    let with_chain = |chain: Value| {
        let mut forge = Forge::new(&rig);
        forge.call("vkCreateFence", json!({ "pCreateInfo": { "pNext": chain } }));
        forge.exit();
    };
    let long = |links| vec![json!(["VkExportFenceCreateInfo", {}]); links].into();
    with_chain(long(limits::CHAIN_LENGTH));
    capped(&rig, "dump").exits(0);
    with_chain(long(limits::CHAIN_LENGTH + 1));
    is_refused(&rig, "the limit on the length of a chain");
    let deeper = |chain, _| json!([["VkComputePipelineCreateInfo", { "stage": { "pNext": chain } }]]);
    with_chain((0..limits::DEPTH).fold(Value::Null, deeper));
    is_refused(&rig, "the limit on nesting");
}

/// Rewrites `trace` with each Input of this command changed.
fn tamper(rig: &Rig, command: &str, change: impl Fn(&mut Vec<u8>)) {
    let bytes = std::fs::read(rig.path("trace")).unwrap();
    let [mut whole, mut reader] = [(); 2].map(|()| Reader::from_bytes(bytes.clone()).unwrap());
    while whole.next_packet().unwrap().is_some() {}
    std::fs::remove_file(rig.path("trace")).unwrap();
    let mut writer = Writer::create(&rig.path("trace"), reader.start()).unwrap();
    writer.define(&whole.schema().definitions());
    while let Some(packet) = reader.next_packet().unwrap() {
        let mut payload = packet.payload.to_vec();
        if packet.kind == PacketKind::Input && packet.command.unwrap().name == command {
            change(&mut payload);
        }
        writer.packet(packet.thread, packet.tag, packet.time_ns, &payload, false).unwrap();
    }
    writer.finish(header::Closing::Closed, None).unwrap();
}

#[test]
fn no_host_pointer_and_no_false_count_gets_from_a_file_to_the_driver() {
    let rig = Rig::null();
    rig.capture("", "programs dispatches").exits(0);
    // Both commands have a device and then the member that is changed.
    tamper(&rig, "vkCreateFence", |payload| payload[8..16].fill(0x41));
    rig.run("vktape dump trace").says("pAllocator: 0x4141414141414141");
    let received = |status, command: &str| {
        let (finished, log) =
            rig.logged(rig.job("sh -c").arg("ulimit -v 1048576; exec vktape replay trace --headless"));
        (
            finished.exits(status),
            log.into_iter().filter(|line| line["call"] == command && line["args"].is_object()).collect::<Vec<_>>(),
        )
    };
    let allocators = super::column(&super::column(&received(0, "vkCreateFence").1.into(), "args"), "pAllocator");
    assert!(
        allocators.as_array().unwrap().len() >= 3
            && allocators.as_array().unwrap().iter().all(|given| given == "optional:0"),
        "{allocators}"
    );

    tamper(&rig, "vkUpdateDescriptorSets", |payload| payload[8..12].fill(0xff));
    let (finished, updates) = received(2, "vkUpdateDescriptorSets");
    assert_eq!(updates, [Value::Null; 0]);
    finished.says("pDescriptorWrites disagrees with its count");
}

#[test]
fn a_gfxreconstruct_file_gets_the_way_to_convert_it() {
    let rig = Rig::null();
    rig.write("game.gfxr", "GFXR".repeat(100));
    rig.run("vktape replay game.gfxr").exits(2).says("vktape capture -- gfxrecon-replay");
}
