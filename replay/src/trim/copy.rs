//! Writes the trimmed trace. Snapshots name commands as the tool's own tables do, so copied calls are given those tags.

use std::fs::File;
use std::io::{self, Seek};
use vktape_format::api::{self, Name};
use vktape_format::file::Start;
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::schema::{Definition, Describer, Schema, StructForm};
use vktape_format::snapshot::Sink;
use vktape_format::{Packet, PacketKind, Writer};

pub struct Copy {
    pub writer: Writer,
    describer: Describer,
    /// The size of the source's schema when it was last looked at.
    defined: usize,
}

impl Copy {
    /// Empties the file first.
    pub fn new(mut file: &File, start: &Start) -> io::Result<Self> {
        file.set_len(0)?;
        file.rewind()?;
        let writer = Writer::start_in(file.try_clone()?, start)?;
        Ok(Self { writer, describer: Describer::default(), defined: 0 })
    }

    /// Defines the chained structs that the source has gained.
    pub fn follow(&mut self, schema: &Schema) {
        if std::mem::replace(&mut self.defined, schema.size()) != schema.size() {
            // The first command brings the kinds of handle, which structs refer to.
            Name::find(vktape_format::state::SYNTHETIC[1]).into_iter().for_each(|name| self.define(name));
            for definition in schema.definitions() {
                if let Definition::Struct(_, own) = definition
                    && let StructForm::Typed(s_type, _) = own.form
                    && let Some(id) = api::struct_by_s_type(s_type)
                {
                    self.writer.define(&self.describer.chained(id));
                }
            }
        }
    }

    fn define(&mut self, name: Name) {
        self.writer.define(&self.describer.command(name));
    }

    pub fn note(&mut self, tag: Tag, note: &Note) -> io::Result<()> {
        self.packet(0, tag, &note.to_bytes())
    }

    /// Without `counts`, a call that ended a frame ends none. The state has vouched for the command.
    pub fn add(&mut self, packet: &Packet, counts: bool) -> io::Result<()> {
        self.follow(packet.schema);
        let tag = match packet.command.and_then(|command| command.native) {
            Some(name) if packet.kind == PacketKind::Input => {
                self.define(name);
                Tag::input(name.0)
            }
            _ if packet.ends_frame() && !counts => Tag::OUTPUT,
            _ => packet.tag,
        };
        self.writer.copy(packet, tag)
    }
}

impl Sink for Copy {
    fn packet(&mut self, thread: u32, tag: Tag, payload: &[u8]) -> io::Result<()> {
        if tag.kind() == Some(PacketKind::Input) {
            self.define(Name(tag.0));
        }
        Sink::packet(&mut self.writer, thread, tag, payload)
    }
}
