//! The index and a compressed copy must agree with a full read.

use super::scramble;
use crate::compress::compress;
use crate::file::header::{self, Closing};
use crate::file::record::{self, RecordHeader, RecordKind};
use crate::journal::{Journal, Stream, UPLOAD_BYTES};
use crate::objects::Mention;
use crate::settings::{Compression, FrameEnd};
use crate::summary::Summary;
use crate::{Damage, PacketKind, Reader};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    kind: PacketKind,
    id: u64,
    frame: u64,
    thread: u32,
    time_ns: u64,
    torn: Option<u64>,
    payload: u64,
    mentions: Vec<Mention>,
}

fn scrambled(seed: u64) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    scramble::write(&path, seed, if seed.is_multiple_of(2) { Closing::Closed } else { Closing::Open });
    std::fs::read(path).unwrap()
}

fn open(bytes: &[u8]) -> Reader {
    Reader::from_bytes(bytes.to_vec()).unwrap()
}

/// The calls that were skipped on the way to this frame, and the packets after them.
fn read_towards(bytes: &[u8], frame: u64) -> Result<(u64, Vec<Seen>), Damage> {
    let (mut reader, mut seen) = (open(bytes), Vec::new());
    let mut tracker = reader.skip_towards(frame)?;
    let skipped = reader.calls();
    while let Some(packet) = reader.next_packet()? {
        let (payload, mentions) = (xxh3_64(packet.payload), tracker.observe(&packet)?.to_vec());
        let crate::Packet { kind, id, frame, thread, time_ns, torn, .. } = packet;
        seen.push(Seen { kind, id, frame, thread, time_ns, torn, payload, mentions });
    }
    Ok((skipped, seen))
}

/// Gives how many calls were skipped.
#[track_caller]
fn agrees_at(bytes: &[u8], frame: u64, full: &[Seen]) -> u64 {
    let (skipped, seen) = read_towards(bytes, frame).unwrap();
    let (passed, expected) = full.split_at(full.len() - seen.len());
    assert!(passed.iter().all(|packet| packet.frame < frame), "part of frame {frame} was skipped");
    for (seen, expected) in seen.iter().zip(expected) {
        if expected.kind == PacketKind::Output && expected.id <= skipped {
            assert_eq!(*seen, Seen { id: 0, mentions: seen.mentions.clone(), ..*expected });
        } else {
            assert_eq!(seen, expected, "on the way to frame {frame}");
        }
    }
    skipped
}

#[test]
fn a_seek_gives_the_packets_ids_and_objects_of_a_full_read() {
    let mut places = 0;
    for seed in 0..10 {
        let bytes = scrambled(seed);
        let (none, full) = read_towards(&bytes, 1).unwrap();
        assert_eq!(none, 0);
        let mut skips: Vec<_> =
            (2..full.last().unwrap().frame + 3).map(|frame| agrees_at(&bytes, frame, &full)).collect();
        skips.dedup();
        assert!(skips.is_sorted() && skips.len() > 3, "seed {seed}: {skips:?}");
        places += skips.len();
    }
    assert!(places > 80, "only {places} seek points were used");
}

/// Gives whether the trace has stored totals.
#[track_caller]
fn totals_agree(bytes: &[u8]) -> bool {
    let counted = Summary::of(&mut open(bytes), &mut |_, _| {});
    assert_eq!(counted.damage, None);
    Summary::stored(&mut open(bytes)).inspect(|stored| assert_eq!(stored.totals, counted.totals)).is_some()
}

#[test]
fn a_closed_trace_stores_the_totals_of_a_full_read_and_an_open_one_none() {
    for seed in 0..30 {
        assert_eq!(totals_agree(&scrambled(seed)), seed.is_multiple_of(2), "seed {seed}");
    }
}

#[test]
fn what_comes_after_the_close_is_in_the_stored_totals() {
    let folder = tempfile::tempdir().unwrap();
    let (path, upload) = (folder.path().join("trace"), vec![1; UPLOAD_BYTES]);
    let journal = Journal::create(&path, Compression::Lz4, FrameEnd::Auto, None, |error| panic!("{error}")).unwrap();
    let mut stream = Stream::new(journal);
    stream.memory(&[0; 16]);
    journal.close();
    assert!(totals_agree(&std::fs::read(&path).unwrap()));
    stream.memory(&[0; 100_000]);
    stream.uploads(1, 1, &[0, 0], &|_| &upload);
    drop(Stream::new(journal));
    let stored = Summary::stored(&mut Reader::open(&path).unwrap()).unwrap();
    assert!(stored.memory_bytes > 2 * UPLOAD_BYTES as u64 + 100_000 && stored.threads.len() == 2);
    assert_eq!(stored.totals, Summary::of(&mut Reader::open(&path).unwrap(), &mut |_, _| {}).totals);
}

#[test]
fn a_compressed_copy_has_the_same_packets_and_totals() {
    let ways = [(Compression::Zstd, None), (Compression::None, None), (Compression::Lz4, Some(9))];
    for seed in 0..6 {
        let (bytes, copy) = (scrambled(seed), tempfile::NamedTempFile::new().unwrap());
        let (compression, level) = ways[seed as usize % ways.len()];
        compress(open(&bytes), copy.reopen().unwrap(), compression, level, &mut |_, _| {}).unwrap();
        let copy = std::fs::read(copy.path()).unwrap();
        assert!(read_towards(&copy, 1) == read_towards(&bytes, 1), "seed {seed}");
        assert_eq!(totals_agree(&copy), totals_agree(&bytes));
        assert_eq!(open(&copy).ending(), open(&bytes).ending());
    }
}

/// The places of the records of these kinds.
fn records_of(bytes: &[u8], kinds: &[RecordKind]) -> Vec<std::ops::Range<usize>> {
    let at = |start: usize| {
        let header = RecordHeader::parse(bytes.get(start..)?.first_chunk()?)?;
        Some((header.kind, start..start + record::HEADER_SIZE + header.stored_size as usize))
    };
    let all = std::iter::successors(at(header::SIZE as usize), |(_, range)| at(range.end));
    all.filter(|(kind, _)| kinds.contains(kind)).map(|(_, range)| range).collect()
}

#[test]
fn a_changed_index_misleads_no_reader_and_a_forged_one_upsets_none() {
    let (bytes, mut random) = (scrambled(0), fastrand::Rng::with_seed(1));
    let full = read_towards(&bytes, 1).unwrap().1;
    let (frames, totals) = (full.last().unwrap().frame, Summary::stored(&mut open(&bytes)).unwrap().totals);
    let records = records_of(&bytes, &[RecordKind::Index, RecordKind::Totals, RecordKind::Trailer]);
    for _ in 0..80 {
        let (mut changed, range) = (bytes.clone(), random.choice(&records).unwrap().clone());
        let (at, frame) = (range.start + random.usize(..range.len().min(64)), random.u64(2..=frames));
        changed[at] ^= random.u8(1..);
        if read_towards(&changed, frame).is_ok() {
            agrees_at(&changed, frame, &full);
        }
        assert!(Summary::stored(&mut open(&changed)).is_none_or(|stored| stored.totals == totals));
        assert!(read_towards(&changed, 1).is_err(), "a full read missed the change at {at}");

        changed[range.clone()].copy_from_slice(&bytes[range.clone()]);
        changed[random.usize(range.clone())] = random.u8(..);
        let (header, stored) = changed[range].split_first_chunk_mut().unwrap();
        let checksum = record::checksum(header, stored);
        header[24..].copy_from_slice(&checksum);
        let _ = (read_towards(&changed, frame), Summary::stored(&mut open(&changed)));
    }
}
