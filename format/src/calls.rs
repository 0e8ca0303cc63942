//! Whole calls: an Input kept until its Output comes, with the objects that each names.

use crate::codec::tree::{Builder, Node};
use crate::codec::visit::{self, Value, Visitor};
use crate::file::packet::Tag;
use crate::objects::{Mention, Object, Tracker};
use crate::schema::{CommandDef, Schema, StructDef};
use crate::{Damage, Packet, PacketKind, limits};
use foldhash::HashMap;

/// The most values that a tree is built of, SPIR-V words aside. A larger call has an empty one.
const TREE_VALUES: usize = 1 << 20;

/// An Input or an Output, apart from its reader.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    pub payload: Vec<u8>,
    pub mentions: Vec<Mention>,
}

impl Kept {
    fn fill(&mut self, payload: &[u8], mentions: &[Mention]) {
        payload.clone_into(&mut self.payload);
        mentions.clone_into(&mut self.mentions);
    }

    fn size(&self) -> usize {
        self.payload.capacity() + self.mentions.capacity() * size_of::<Mention>()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub id: u64,
    pub thread: u32,
    pub frame: u64,
    pub time_ns: u64,
    /// Its command's id in the schema.
    pub command: u16,
    pub input: Kept,
    /// See [`Packet::torn`].
    pub torn: Option<u64>,
    pub has_returned: bool,
    /// Empty until it has returned.
    pub output: Kept,
    /// Whether its Input and Output were too large to keep.
    pub is_shed: bool,
}

impl Call {
    /// Its command's name as it was called.
    pub fn name<'a>(&self, schema: &'a Schema) -> &'a str {
        schema.command(self.command).map_or("", |command| &command.name)
    }

    pub fn canonical<'a>(&self, schema: &'a Schema) -> &'a str {
        schema.command(self.command).map_or("", |command| &command.canonical)
    }

    /// Its command, if the payloads are there to be read by it.
    pub fn definition<'a>(&self, schema: &'a Schema) -> Option<&'a CommandDef> {
        schema.command(self.command).filter(|_| !self.is_shed)
    }

    /// The id of the object that it is called on, or 0.
    pub fn subject(&self) -> u64 {
        self.input.mentions.first().and_then(|mention| mention.id).unwrap_or(0)
    }

    /// Its arguments, with each handle's value replaced by its object's id, or by 0 if it names none.
    pub fn arguments(&self, schema: &Schema) -> Node {
        let Some(command) = self.definition(schema) else { return Node::Absent };
        let is_torn = self.torn.is_some();
        WithIds::tree(&self.input, |tree| visit::input(schema, command, &self.input.payload, is_torn, tree))
    }

    /// Its output parameters, in the same form.
    pub fn outputs(&self, schema: &Schema) -> Node {
        let Some(command) = self.definition(schema) else { return Node::Absent };
        WithIds::tree(&self.output, |tree| visit::outputs(schema, command, &self.output.payload, tree))
    }

    /// What it returned, zero-extended.
    pub fn result(&self, schema: &Schema) -> Option<u64> {
        visit::result_word(schema, self.definition(schema)?, &self.output.payload).ok()?
    }

    /// What it returned, if that is a `VkResult`.
    pub fn status(&self, schema: &Schema) -> Option<ash::vk::Result> {
        match visit::result(schema, self.definition(schema)?, &self.output.payload).ok()?? {
            Value::Enum(def, value) if def.name == "VkResult" => Some(ash::vk::Result::from_raw(value as i32)),
            _ => None,
        }
    }

    /// Lets go of the payloads if they take more than this many bytes.
    pub fn shed_beyond(&mut self, bytes: usize) {
        if self.input.size() + self.output.size() > bytes {
            (self.input, self.output, self.is_shed) = (Kept::default(), Kept::default(), true);
        }
    }

    /// A copy to be shown in a report, without the payloads if they are large.
    pub fn excerpt(&self) -> Self {
        if self.input.payload.len() + self.output.payload.len() <= limits::EXCERPT_BYTES {
            return self.clone();
        }
        Self { input: Kept::default(), output: Kept::default(), is_shed: true, ..*self }
    }
}

/// Follows the calls and the objects of a trace that is being read.
#[derive(Default)]
pub struct Calls {
    pub tracker: Tracker,
    /// Each thread's unfinished call.
    open: HashMap<u32, Call>,
    open_bytes: usize,
    /// The call that returned last. Its buffers serve the next one, so its taker should leave a call in its place.
    pub returned: Call,
}

/// What one packet did.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub schema: &'a Schema,
    /// The call that started, or that has returned.
    pub call: &'a Call,
    pub canonical: &'a str,
    /// The handle of the device that the call is on, or 0.
    pub device: u64,
    /// The objects that ended with this packet.
    pub ended: &'a [Object<()>],
}

impl Calls {
    /// Must see every packet, in order. Gives a step for each Input and each Output.
    pub fn observe<'a>(&'a mut self, packet: &Packet<'a>) -> Result<Option<Step<'a>>, Damage> {
        let mentions = self.tracker.observe(packet)?;
        if packet.tag == Tag::CUT {
            (self.open, self.open_bytes) = Default::default();
        }
        let Some(command) = packet.command else { return Ok(None) };
        let earlier = self.open.remove(&packet.thread);
        self.open_bytes -= earlier.as_ref().map_or(0, |call| call.input.payload.len());
        let call = if packet.kind == PacketKind::Input {
            let Call { mut input, mut output, .. } = std::mem::take(&mut self.returned);
            let is_shed = self.open_bytes + packet.payload.len() > limits::PACKET_BYTES;
            input.fill(if is_shed { &[] } else { packet.payload }, if is_shed { &[] } else { mentions });
            output.fill(&[], &[]);
            self.open_bytes += input.payload.len();
            let &Packet { id, thread, frame, time_ns, tag, torn, .. } = packet;
            let call =
                Call { id, thread, frame, time_ns, command: tag.0, input, torn, has_returned: false, output, is_shed };
            self.open.entry(thread).or_insert(call)
        } else {
            self.returned = earlier.unwrap_or_default();
            self.returned.has_returned = true;
            self.returned.output.fill(packet.payload, mentions);
            &self.returned
        };
        let (device, ended) = (self.tracker.device(), &self.tracker.objects.ended);
        Ok(Some(Step { schema: packet.schema, call, canonical: &command.canonical, device, ended }))
    }

    /// The calls that have not returned, in any order.
    pub fn unfinished(&self) -> impl Iterator<Item = &Call> {
        self.open.values()
    }

    /// The calls that have not returned, oldest first.
    pub fn into_unfinished(self) -> Vec<Call> {
        let mut calls: Vec<_> = self.open.into_values().collect();
        calls.sort_by_key(|call| call.id);
        calls
    }
}

/// Builds a tree that has object ids in place of handles, and no shader code.
struct WithIds<'a> {
    builder: Builder,
    mentions: std::slice::Iter<'a, Mention>,
    is_in_code: bool,
    steps: usize,
}

impl<'a> WithIds<'a> {
    fn tree<E>(kept: &'a Kept, walk: impl FnOnce(&mut Self) -> Result<(), E>) -> Node {
        let mut tree = Self { builder: Builder::new(), mentions: kept.mentions.iter(), is_in_code: false, steps: 0 };
        if walk(&mut tree).is_ok() && tree.steps <= TREE_VALUES { tree.builder.finish() } else { Node::Absent }
    }

    fn step(&mut self, step: impl FnOnce(&mut Builder)) {
        self.steps += 1;
        if self.steps <= TREE_VALUES {
            step(&mut self.builder);
        }
    }
}

impl Visitor for WithIds<'_> {
    fn field(&mut self, name: &str) {
        self.is_in_code = name == "pCode";
        self.step(|builder| builder.field(name));
    }

    fn value(&mut self, value: Value) {
        let value = match value {
            Value::Unsigned(_) | Value::Bytes(_) if self.is_in_code => return,
            Value::Handle(kind, 1..) => {
                Value::Handle(kind, self.mentions.next().and_then(|found| found.id).unwrap_or(0))
            }
            Value::Text(bytes) | Value::Bytes(bytes) => Value::Bytes(&bytes[..bytes.len().min(limits::NAME_BYTES)]),
            _ => value,
        };
        self.step(|builder| builder.value(value));
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.step(|builder| builder.open_struct(def));
    }

    fn close_struct(&mut self) {
        self.step(Builder::close_struct);
    }

    fn open_list(&mut self) {
        self.step(Builder::open_list);
    }

    fn close_list(&mut self) {
        self.step(Builder::close_list);
    }
}
