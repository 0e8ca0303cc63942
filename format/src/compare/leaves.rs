//! The values of a call that two runs of one program should share, each with its path.

use crate::api::Flow;
use crate::codec::visit::{self, Value, Visitor};
use crate::objects::Mention;
use crate::schema::{CommandDef, Schema, StructDef};
use crate::{Damage, Packet, PacketKind};
use foldhash::HashMap;
use std::fmt::Write;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Members that hold a time, or the state of the machine or of a cache.
const PASSING_MEMBERS: [&str; 9] = [
    "window",
    "heapBudget",
    "heapUsage",
    "pPipelineCreationFeedback",
    "pPipelineStageCreationFeedbacks",
    "initialDataSize",
    "pInitialData",
    "desiredPresentTime",
    "targetTime",
];
/// Parts of the names of the commands whose outputs are of that kind, or are handles in another form.
const PASSING_OUTPUTS: [&str; 9] = [
    "QueryPoolResults",
    "Timestamps",
    "Timing",
    "CacheData",
    "Opaque",
    "GroupHandles",
    "GetDescriptorEXT",
    "DescriptorsEXT",
    "CounterValue",
];

/// For each live object, a name that comes from how it was made, and so is the same in both traces.
pub type Names = HashMap<u64, u64>;

pub fn mix(hash: u64, word: u64) -> u64 {
    xxh3_64_with_seed(&word.to_le_bytes(), hash)
}

pub struct Leaf<'a> {
    /// Such as `pCreateInfo.extent.width`.
    pub path: &'a str,
    pub value: Value<'a>,
    mention: Option<&'a Mention>,
    /// Equal for equal values.
    pub word: u64,
}

impl Leaf<'_> {
    pub fn text(&self, schema: &Schema) -> String {
        match self.value {
            Value::Null | Value::Handle(_, 0) | Value::Address(0) => "null".into(),
            Value::Handle(..) => self.mention.map(|mention| mention.label(schema)).unwrap_or_default(),
            Value::Unsigned(value) => value.to_string(),
            Value::Signed(value) => value.to_string(),
            Value::F32(value) => value.to_string(),
            Value::F64(value) => value.to_string(),
            Value::Bool(value) => (value != 0).to_string(),
            Value::Address(value) => format!("{value:#x}"),
            Value::Enum(def, value) => def.name_of(value).map_or_else(|| format!("{value:#x}"), str::to_owned),
            Value::Text(text) => format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(256)])),
            Value::Bytes(bytes) => format!("{} bytes", bytes.len()),
            Value::Output(room) => format!("room for {room}"),
            Value::UnknownStruct(s_type) => format!("unknown struct {s_type}"),
            Value::Unreadable | Value::NotRead => "not read".into(),
        }
    }
}

/// An open struct or list.
struct Level {
    /// The length of its path.
    start: usize,
    /// For a list, the index of its next element.
    next: Option<usize>,
    is_passing: bool,
}

struct Leaves<'a> {
    path: String,
    levels: Vec<Level>,
    is_passing: bool,
    mentions: std::slice::Iter<'a, Mention>,
    names: &'a Names,
    /// The parameters of an Input that may hold junk: the counts that a driver is to fill in.
    unset: Vec<&'a str>,
    each: &'a mut dyn FnMut(Leaf),
}

impl Leaves<'_> {
    fn start_value(&mut self) {
        if let Some(Level { start, next: Some(index), is_passing }) = self.levels.last_mut() {
            self.path.truncate(*start);
            self.is_passing = *is_passing;
            let _ = write!(self.path, "[{index}]");
            *index += 1;
        }
    }

    fn open(&mut self, next: Option<usize>) {
        self.levels.push(Level { start: self.path.len(), next, is_passing: self.is_passing });
    }
}

impl Visitor for Leaves<'_> {
    fn field(&mut self, name: &str) {
        let (start, is_passing) = self.levels.last().map_or((0, false), |level| (level.start, level.is_passing));
        self.path.truncate(start);
        self.path.extend([if start == 0 { "" } else { "." }, name]);
        self.is_passing = is_passing || PASSING_MEMBERS.contains(&name) || (start == 0 && self.unset.contains(&name));
    }

    fn value(&mut self, value: Value) {
        self.start_value();
        let mention = if let Value::Handle(_, 1..) = value { self.mentions.next() } else { None };
        let word = match value {
            Value::Null | Value::Handle(_, 0) | Value::Unreadable | Value::NotRead => 0,
            Value::Handle(..) => mention.and_then(|known| self.names.get(&known.id?)).copied().unwrap_or(1),
            Value::Address(address) => (address != 0).into(),
            Value::Unsigned(bits) | Value::Enum(_, bits) => bits,
            Value::Signed(value) => value as u64,
            Value::F32(value) => value.to_bits().into(),
            Value::F64(value) => value.to_bits(),
            Value::Bool(value) => value.into(),
            Value::Text(bytes) | Value::Bytes(bytes) => xxh3_64_with_seed(bytes, 0),
            Value::Output(room) => room as u64 + 1,
            Value::UnknownStruct(s_type) => s_type as u64,
        };
        if !self.is_passing {
            (self.each)(Leaf { path: &self.path, value, mention, word });
        }
    }

    fn open_struct(&mut self, def: &StructDef) {
        let is_link = self.levels.last().is_some_and(|level| self.path[..level.start].ends_with("pNext"));
        self.start_value();
        if is_link {
            let _ = write!(self.path, "<{}>", def.name);
        }
        self.open(None);
    }

    fn close_struct(&mut self) {
        self.levels.pop();
    }

    fn open_list(&mut self) {
        self.start_value();
        self.open(Some(0));
    }

    fn close_list(&mut self) {
        self.levels.pop();
    }
}

/// Shows the leaves of an Input or an Output.
pub fn walk(
    packet: &Packet,
    command: &CommandDef,
    mentions: &[Mention],
    names: &Names,
    each: &mut dyn FnMut(Leaf),
) -> Result<(), Damage> {
    let (path, levels, mentions) = (String::new(), Vec::new(), mentions.iter());
    let unset = command.parameters.iter().filter(|own| own.flow == Flow::Both && packet.kind == PacketKind::Input);
    let unset = unset.map(|own| &*own.name).collect();
    let (mut leaves, schema) =
        (Leaves { path, levels, is_passing: false, mentions, names, unset, each }, packet.schema);
    let walked = if packet.kind == PacketKind::Input {
        visit::input(schema, command, packet.payload, packet.torn.is_some(), &mut leaves)
    } else {
        let is_passing = PASSING_OUTPUTS.iter().any(|part| command.canonical.contains(part));
        visit::result(schema, command, packet.payload).and_then(|result| {
            if let Some(result) = result.filter(|result| !is_passing || matches!(result, Value::Enum(..))) {
                leaves.field("result");
                leaves.value(result);
            }
            (leaves.path, leaves.is_passing) = ("outputs".into(), is_passing);
            leaves.open(None);
            visit::outputs(schema, command, packet.payload, &mut leaves)
        })
    };
    walked.map_err(|error| packet.damage(error))
}
