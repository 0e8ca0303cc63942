//! Writes traces that no program made, from arguments given as JSON. They can be printed, and not replayed.

use serde_json::{Value, json};
use std::sync::LazyLock;
use vktape_format::Writer;
use vktape_format::api::{Flow, Name, STRUCTS, Scalar, Type};
use vktape_format::file::Start;
use vktape_format::file::header::{Closing, Exit};
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::schema::{CommandDef, Describer, FieldDef, Form, Schema, StructForm, Target};
use vktape_format::settings::Compression;
use vktape_tests::Rig;

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::native);

/// The handles of what [`Forge::new`] has made, in calls 1 to 3. They are objects 1 to 3.
pub const DEVICE: u64 = 0xd0;
pub const QUEUES: [u64; 2] = [0xa0, 0xa1];

/// The rig's file `trace`, while it is being written.
pub struct Forge {
    pub writer: Writer,
    describer: Describer,
    calls: u64,
    /// The thread of the calls that follow.
    pub thread: u32,
}

impl Forge {
    pub fn new(rig: &Rig) -> Self {
        Self::of_program(rig, "forged")
    }

    pub fn of_program(rig: &Rig, program: &str) -> Self {
        _ = std::fs::remove_file(rig.path("trace"));
        let start = Start { program: program.into(), compression: Compression::Zstd, ..Start::default() };
        let writer = Writer::create(&rig.path("trace"), &start).unwrap();
        let mut forge = Self { writer, describer: Describer::default(), calls: 0, thread: 1 };
        forge.make("vkCreateDevice", json!({}), json!({ "pDevice": DEVICE }));
        for queue in QUEUES {
            forge.make("vkGetDeviceQueue", json!({}), json!({ "pQueue": queue }));
        }
        forge
    }

    pub fn packet(&mut self, tag: Tag, payload: &[u8]) {
        self.writer.packet(self.thread, tag, 0, payload, false).unwrap();
    }

    pub fn note(&mut self, note: Note) {
        self.packet(Tag::NOTE, &note.to_bytes());
    }

    /// Writes an Input and gives the call's id. What is not given is zero or null, but for the device.
    pub fn enter(&mut self, command: &str, mut arguments: Value) -> u64 {
        arguments["device"] = DEVICE.into();
        let mut halves = Halves::default();
        halves.fields(&definition(command).parameters, &arguments);
        halves.chained.iter().for_each(|&id| self.writer.define(&self.describer.chained(id)));
        self.input(command, &[halves.head, halves.tail].concat())
    }

    pub fn input(&mut self, command: &str, payload: &[u8]) -> u64 {
        let name = Name::find(command).unwrap();
        self.writer.define(&self.describer.command(name));
        self.packet(Tag::input(name.0), payload);
        self.calls += 1;
        self.calls
    }

    pub fn leave(&mut self, command: &str, result: i64, outputs: Value) {
        let command = definition(command);
        let head = result.to_le_bytes()[..command.returns.map_or(0, Type::size)].to_vec();
        let mut halves = Halves { head, ..Halves::default() };
        for parameter in command.parameters.iter().filter(|parameter| parameter.flow != Flow::In) {
            halves.fields(std::slice::from_ref(parameter), &outputs);
        }
        let tag = if command.name == "vkQueuePresentKHR" { Tag::FRAME_OUTPUT } else { Tag::OUTPUT };
        self.packet(tag, &[halves.head, halves.tail].concat());
    }

    pub fn returning(&mut self, command: &str, arguments: Value, result: i64) -> u64 {
        let id = self.enter(command, arguments);
        self.leave(command, result, json!({}));
        id
    }

    pub fn call(&mut self, command: &str, arguments: Value) -> u64 {
        self.returning(command, arguments, 0)
    }

    pub fn make(&mut self, command: &str, arguments: Value, outputs: Value) -> u64 {
        let id = self.enter(command, arguments);
        self.leave(command, 0, outputs);
        id
    }

    pub fn buffer(&mut self, handle: u64, size: u64) -> u64 {
        self.make("vkCreateBuffer", json!({ "pCreateInfo": { "size": size } }), json!({ "pBuffer": handle }))
    }

    /// Allocates a command buffer and begins it.
    pub fn begin(&mut self, handle: u64) -> u64 {
        self.make("vkAllocateCommandBuffers", json!({}), json!({ "pCommandBuffers": [handle] }));
        self.call("vkBeginCommandBuffer", json!({ "commandBuffer": handle }))
    }

    /// `name` is a string, or a list of bytes.
    pub fn name(&mut self, kind: ash::vk::ObjectType, handle: u64, name: Value) {
        let info = json!({ "objectHandle": [kind.as_raw(), handle], "pObjectName": name });
        self.call("vkSetDebugUtilsObjectNameEXT", json!({ "pNameInfo": info }));
    }

    pub fn exit(self) {
        self.writer.finish(Closing::Closed, Some(Exit::Code(0))).unwrap();
    }

    pub fn die(self, signal: i32) {
        self.writer.finish(Closing::Open, Some(Exit::Signal(signal as u8))).unwrap();
    }
}

fn definition(command: &str) -> &'static CommandDef {
    SCHEMA.command(Name::find(command).unwrap().0).unwrap()
}

pub fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A value's plain bytes, and what its pointers lead to.
#[derive(Default)]
struct Halves {
    head: Vec<u8>,
    tail: Vec<u8>,
    /// The ids of the structs in its chains.
    chained: Vec<u16>,
}

impl Halves {
    /// A chain is a list of pairs of a struct's name and its members; a handle of any type, its type and its value.
    fn fields(&mut self, fields: &[FieldDef], given: &Value) {
        for field in fields {
            let given = &given[&field.name];
            match field.form {
                Form::Value => self.value(field.ty, given),
                Form::Array(count) => (0..count.into()).for_each(|index: usize| self.value(field.ty, &given[index])),
                Form::Chain => {
                    given.as_array().into_iter().flatten().for_each(|link| self.link(&link[0], &link[1]));
                    self.tail.push(0);
                }
                Form::AnyHandle => {
                    self.tail.extend((given[0].as_u64().unwrap() as u32).to_le_bytes());
                    self.tail.extend(given[1].as_u64().unwrap().to_le_bytes());
                }
                _ if given.is_null() => self.tail.push(0),
                Form::Pointer(Target::One) => self.elements(field.ty, std::slice::from_ref(given)),
                _ => match given {
                    Value::String(text) => self.elements(field.ty, &text.bytes().map(Value::from).collect::<Vec<_>>()),
                    _ => self.elements(field.ty, given.as_array().unwrap()),
                },
            }
        }
    }

    fn link(&mut self, name: &Value, members: &Value) {
        let id = STRUCTS.iter().position(|info| name == info.name).unwrap() as u16;
        let def = SCHEMA.structure(id).unwrap();
        let StructForm::Typed(s_type, _) = def.form else { panic!("{name} cannot be chained") };
        self.tail.extend([1].into_iter().chain(s_type.to_le_bytes()));
        self.chained.push(id);
        self.in_tail(|link| link.fields(&def.fields[1..], members));
    }

    fn in_tail(&mut self, write: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        write(&mut inner);
        self.tail.extend(inner.head.into_iter().chain(inner.tail));
        self.chained.extend(inner.chained);
    }

    fn elements(&mut self, ty: Type, elements: &[Value]) {
        varint(&mut self.tail, elements.len() as u64 + 1);
        elements.iter().for_each(|element| self.in_tail(|inner| inner.value(ty, element)));
    }

    /// A float is given as a string.
    fn value(&mut self, ty: Type, given: &Value) {
        match (ty, given) {
            (Type::Struct(id), _) => self.fields(&SCHEMA.structure(id).unwrap().fields, given),
            (Type::Scalar(Scalar::F32), Value::String(text)) => {
                self.head.extend(text.parse::<f32>().unwrap().to_le_bytes())
            }
            _ => {
                let word = given.as_u64().unwrap_or(given.as_i64().unwrap_or(0) as u64);
                self.head.extend(&word.to_le_bytes()[..ty.size()]);
            }
        }
    }
}
