//! A call's values as a tree, for code that wants to pick out a few of them by name.

use super::CodecError;
use super::visit::{self, Value, Visitor};
use crate::api::ObjectKind;
use crate::schema::{CommandDef, Schema, StructDef};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Node {
    /// Null, an output before the call, or a field that is not there.
    #[default]
    Absent,
    /// Where a torn Input ends.
    Unreadable,
    /// Any number, enum or set of flags, as its bits.
    Number(u64),
    Handle(ObjectKind, u64),
    Bytes(Vec<u8>),
    List(Vec<Node>),
    /// A struct's name, which is empty for the call itself, and its fields.
    Struct(String, Vec<(String, Node)>),
}

impl Node {
    pub fn of_input(schema: &Schema, command: &CommandDef, payload: &[u8], torn: bool) -> Result<Self, CodecError> {
        Builder::build(|builder| visit::input(schema, command, payload, torn, builder))
    }

    pub fn of_outputs(schema: &Schema, command: &CommandDef, payload: &[u8]) -> Result<Self, CodecError> {
        Builder::build(|builder| visit::outputs(schema, command, payload, builder))
    }

    pub fn fields(&self) -> &[(String, Node)] {
        if let Self::Struct(_, fields) = self { fields } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The struct of this name in this struct's chain.
    pub fn chained(&self, name: &str) -> &Node {
        let mut links = self["pNext"].items().iter();
        links.find(|link| matches!(link, Self::Struct(own, _) if own == name)).unwrap_or(&Self::Absent)
    }

    /// A number or a handle's value; 0 for anything else.
    pub fn number(&self) -> u64 {
        if let Self::Number(value) | Self::Handle(_, value) = *self { value } else { 0 }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// The path to the place where a torn Input ends, such as `pCreateInfo.pCode`.
    pub fn unreadable_path(&self) -> Option<String> {
        let joined = |step: String, rest: String| {
            if rest.is_empty() || rest.starts_with('[') { step + &rest } else { format!("{step}.{rest}") }
        };
        match self {
            Self::Unreadable => Some(String::new()),
            Self::List(items) => {
                items.iter().enumerate().find_map(|(i, item)| Some(joined(format!("[{i}]"), item.unreadable_path()?)))
            }
            _ => self.fields().iter().find_map(|(name, field)| Some(joined(name.clone(), field.unreadable_path()?))),
        }
    }
}

impl std::ops::Index<&str> for Node {
    type Output = Node;

    fn index(&self, name: &str) -> &Node {
        self.fields().iter().find(|field| field.0 == name).map_or(&Self::Absent, |field| &field.1)
    }
}

/// The structs and lists that are open, outermost first.
pub(crate) struct Builder(Vec<Node>);

impl Builder {
    pub fn new() -> Self {
        Self(vec![Node::Struct(String::new(), Vec::new())])
    }

    pub fn finish(mut self) -> Node {
        self.0.swap_remove(0)
    }

    fn build(walk: impl FnOnce(&mut Self) -> Result<(), CodecError>) -> Result<Node, CodecError> {
        let mut builder = Self::new();
        walk(&mut builder)?;
        Ok(builder.finish())
    }

    fn add(&mut self, node: Node) {
        match self.0.last_mut() {
            Some(Node::List(items)) => items.push(node),
            Some(Node::Struct(_, fields)) => {
                fields.last_mut().into_iter().zip([node]).for_each(|(field, node)| field.1 = node)
            }
            _ => {}
        }
    }
}

impl Visitor for Builder {
    fn field(&mut self, name: &str) {
        if let Some(Node::Struct(_, fields)) = self.0.last_mut() {
            fields.push((name.to_owned(), Node::Absent));
        }
    }

    fn value(&mut self, value: Value) {
        self.add(match value {
            Value::Unsigned(bits) | Value::Address(bits) | Value::Enum(_, bits) => Node::Number(bits),
            Value::Signed(value) => Node::Number(value as u64),
            Value::Bool(value) => Node::Number(value.into()),
            Value::F32(value) => Node::Number(value.to_bits().into()),
            Value::F64(value) => Node::Number(value.to_bits()),
            Value::Handle(kind, handle) => Node::Handle(kind, handle),
            Value::Text(bytes) | Value::Bytes(bytes) => Node::Bytes(bytes.to_vec()),
            Value::Unreadable => Node::Unreadable,
            Value::Null | Value::Output(_) | Value::UnknownStruct(_) | Value::NotRead => Node::Absent,
        });
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.0.push(Node::Struct(def.name.clone(), Vec::new()));
    }

    fn open_list(&mut self) {
        self.0.push(Node::List(Vec::new()));
    }

    fn close_struct(&mut self) {
        let closed = self.0.pop().unwrap_or_default();
        self.add(closed);
    }

    fn close_list(&mut self) {
        self.close_struct();
    }
}
