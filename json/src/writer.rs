//! Writes JSON through a byte buffer, which stays small however large a value is.

use crate::escape;
use serde_json::Value;
use std::io::{self, Write};

/// Integers beyond this lose digits in readers that hold numbers as doubles.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

/// The buffer goes to the sink once it holds this much.
const SPILL_AT: usize = 60 << 10;

pub(crate) struct Json<'a> {
    pub buffer: Vec<u8>,
    sink: &'a mut dyn Write,
    /// After a failure, what is written is dropped.
    failure: Option<io::Error>,
}

impl<'a> Json<'a> {
    pub fn new(sink: &'a mut dyn Write) -> Self {
        Self { buffer: Vec::new(), sink, failure: None }
    }

    /// Passes a full buffer on, all but the last byte.
    #[inline]
    pub fn spill(&mut self) {
        if self.buffer.len() > SPILL_AT {
            self.pass_on(self.buffer.len() - 1);
        }
    }

    #[cold]
    fn pass_on(&mut self, length: usize) {
        if self.failure.is_none() {
            self.failure = self.sink.write_all(&self.buffer[..length]).err();
        }
        self.buffer.drain(..length);
    }

    /// Whole lines that another writer has made. This one must be at the start of a line.
    pub fn lines(&mut self, text: &[u8]) {
        self.pass_on(self.buffer.len());
        if self.failure.is_none() {
            self.failure = self.sink.write_all(text).err();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.pass_on(self.buffer.len());
        self.failure.map_or_else(|| self.sink.flush(), Err)
    }

    /// The buffer, ready for the next value. A comma is due unless a line, an object, an array or a member has
    /// just started.
    #[inline]
    pub fn next(&mut self) -> &mut Vec<u8> {
        self.spill();
        if !matches!(self.buffer.last(), None | Some(b':' | b'{' | b'[' | b'\n')) {
            self.buffer.push(b',');
        }
        &mut self.buffer
    }

    /// `name` must need no escapes.
    #[inline(always)]
    pub fn key(&mut self, name: &str) -> &mut Self {
        self.next().push(b'"');
        self.buffer.extend_from_slice(name.as_bytes());
        self.buffer.extend_from_slice(b"\":");
        self
    }

    /// A string that `write` appends, and that must need no escapes.
    #[inline]
    pub fn plain(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.next().push(b'"');
        write(&mut self.buffer);
        self.buffer.push(b'"');
    }

    #[inline(always)]
    pub fn word(&mut self, word: &str) {
        self.plain(|out| out.extend_from_slice(word.as_bytes()));
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        self.next().push(b'"');
        for piece in escape::pieces(text.as_ref()) {
            piece.write(&mut self.buffer);
            self.spill();
        }
        self.buffer.push(b'"');
    }

    /// Bytes as a string of hexadecimal digits.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.next().push(b'"');
        for part in bytes.chunks(SPILL_AT) {
            escape::hex(&mut self.buffer, part);
            self.spill();
        }
        self.buffer.push(b'"');
    }

    #[inline]
    pub fn number(&mut self, value: impl Into<u64>) {
        let value = value.into();
        if value <= LARGEST_EXACT { decimal(self.next(), value) } else { self.plain(|out| decimal(out, value)) }
    }

    pub fn signed(&mut self, value: i64) {
        let is_exact = value.unsigned_abs() <= LARGEST_EXACT;
        if is_exact { decimal(self.next(), value) } else { self.plain(|out| decimal(out, value)) }
    }

    pub fn address(&mut self, value: u64) {
        self.plain(|out| address(out, value));
    }

    pub fn boolean(&mut self, value: bool) {
        self.next().extend_from_slice(if value { b"true" } else { b"false" });
    }

    pub fn null(&mut self) {
        self.next().extend_from_slice(b"null");
    }

    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        match value {
            Some(value) => write(self, value),
            None => self.null(),
        }
    }

    #[inline]
    pub fn object<T>(&mut self, members: impl FnOnce(&mut Self) -> T) -> T {
        self.next().push(b'{');
        let outcome = members(self);
        self.buffer.push(b'}');
        outcome
    }

    pub fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.next().push(b'[');
        items.into_iter().for_each(|item| write(self, item));
        self.buffer.push(b']');
    }

    /// Any value that serde can describe. This is slow, and meant for what is rare.
    pub fn serialized(&mut self, value: &impl serde::Serialize) {
        self.tree(&serde_json::to_value(value).unwrap_or_default());
    }

    fn tree(&mut self, value: &Value) {
        match value {
            Value::Null => self.null(),
            Value::Bool(value) => self.boolean(*value),
            Value::Number(number) => match number.as_u64() {
                Some(value) => self.number(value),
                None => self.next().extend_from_slice(number.to_string().as_bytes()),
            },
            Value::String(text) => self.text(text),
            Value::Array(items) => self.list(items, Self::tree),
            Value::Object(members) => self.object(|json| {
                for (name, value) in members {
                    json.text(name);
                    json.buffer.push(b':');
                    json.tree(value);
                }
            }),
        }
    }

    /// A list with an object for each item.
    pub fn objects<T>(&mut self, items: impl IntoIterator<Item = T>, mut members: impl FnMut(&mut Self, T)) {
        self.list(items, |json, item| json.object(|json| members(json, item)));
    }
}

/// Writes one object on a line.
pub(crate) fn document(sink: &mut dyn Write, members: impl FnOnce(&mut Json)) -> io::Result<()> {
    let mut json = Json::new(sink);
    json.object(members);
    json.buffer.push(b'\n');
    json.finish()
}

#[inline]
pub(crate) fn decimal(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub(crate) fn address(out: &mut Vec<u8>, value: u64) {
    let digits = value.checked_ilog(16).unwrap_or(0) + 1;
    out.extend_from_slice(b"0x");
    out.extend((0..digits).rev().map(|digit| b"0123456789abcdef"[(value >> (4 * digit)) as usize & 15]));
}
