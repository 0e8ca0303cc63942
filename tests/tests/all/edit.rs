//! Makes a changed copy of a captured trace, for what no program can be relied on to produce.

use vktape_format::api::{Name, STRUCTS};
use vktape_format::file::header::{Closing, Exit};
use vktape_format::schema::Describer;
use vktape_format::{Packet, Reader, Writer};
use vktape_tests::Rig;

/// Copies `from` to `trace`. `change` may alter each payload, or end the copy by returning false; `append` goes on.
pub fn rewrite(
    rig: &Rig,
    from: &str,
    mut change: impl FnMut(&Packet, &mut Vec<u8>) -> bool,
    append: impl FnOnce(&mut Writer),
) {
    let mut reader = Reader::from_bytes(std::fs::read(rig.path(from)).unwrap()).unwrap();
    _ = std::fs::remove_file(rig.path("trace"));
    let (mut writer, mut describer) =
        (Writer::create(&rig.path("trace"), reader.start()).unwrap(), Describer::default());
    Name::all().for_each(|name| writer.define(&describer.command(name)));
    (0..STRUCTS.len() as u16).for_each(|id| writer.define(&describer.chained(id)));
    while let Some(packet) = reader.next_packet().unwrap() {
        let mut payload = packet.payload.to_vec();
        if !change(&packet, &mut payload) {
            break;
        }
        writer.packet(packet.thread, packet.tag, packet.time_ns, &payload, false).unwrap();
    }
    append(&mut writer);
    writer.finish(Closing::Closed, Some(Exit::Code(0))).unwrap();
}
