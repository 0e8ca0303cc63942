//! Any bytes as a trace file, through the reader, the decoder, the crash report and every printer.

#![no_main]

use std::io::Write;
use vktape_format::crash::Report;
use vktape_format::filter::Selection;
use vktape_format::summary::Summary;
use vktape_format::{Damage, PacketKind, Reader};
use vktape_fuzz::{Terminal, decode};
use vktape_json::dump::{Format, dump};
use vktape_json::info::{self, Info};
use vktape_json::{crash, perfetto};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let open = || Reader::from_bytes(bytes.to_vec());
    let Ok(report) = Report::of(open, &mut |_, _| {}) else { return };
    let info = Info::read(&mut open().unwrap(), true, &mut |_, _| {});
    Terminal.write_all((info::text(&info) + &crash::text(&report)).as_bytes()).unwrap();
    info::json(&info, &mut Terminal).unwrap();
    crash::json(&report, &mut Terminal).unwrap();

    for format in [Format::Text, Format::JsonLines] {
        let outcome = dump(&mut open().unwrap(), Selection::default(), format, &mut Terminal, &mut |_, _| {});
        assert_eq!(outcome.is_err(), report.summary.damage.is_some(), "the readers disagree about damage");
    }

    let _ = perfetto::dump(
        &mut open().unwrap(),
        open().unwrap(),
        Selection::default(),
        &mut std::io::sink(),
        &mut |_, _| {},
    );

    let mut skipping = open().unwrap();
    if let Some(summary) = Summary::stored(&mut skipping) {
        info::json(&Info { summary, ..info }, &mut Terminal).unwrap();
    }
    if let Ok(mut tracker) = skipping.skip_towards(u64::MAX) {
        let _ = skipping.for_each(&mut |_, _| {}, |packet| tracker.observe(packet).map(drop));
    }

    let _ = open().unwrap().for_each(&mut |_, _| {}, |packet| {
        if let Some(name) = packet.command.and_then(|command| command.native)
            && packet.kind == PacketKind::Input
        {
            let _ = decode(name, packet.payload);
        }
        Ok::<_, Damage>(())
    });
});
