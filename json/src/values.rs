//! A call's values as JSON and as text, written as the codec visits them.

use crate::escape;
use crate::writer::{Json, address, decimal};
use vktape_format::api::ObjectKind;
use vktape_format::codec::visit::{Value, Visitor};
use vktape_format::limits::NAME_BYTES;
use vktape_format::objects::Mention;
use vktape_format::schema::{EnumDef, Schema, StructDef, StructForm};

/// The objects of one packet, which are named in the order in which it is visited.
pub(crate) struct Names<'a> {
    schema: &'a Schema,
    mentions: std::slice::Iter<'a, Mention>,
}

impl<'a> Names<'a> {
    pub fn new(schema: &'a Schema, mentions: &'a [Mention]) -> Self {
        Self { schema, mentions: mentions.iter() }
    }

    /// For a handle that is not shown.
    pub fn pass_over(&mut self) {
        self.mentions.next();
    }

    /// The same text as [`Mention::label`], without its allocation.
    #[inline]
    fn write_next(&mut self, out: &mut Vec<u8>, kind: ObjectKind, handle: u64) {
        out.extend_from_slice(self.schema.handle(kind).map_or("VkObject", |def| &def.name).as_bytes());
        if let Some(id) = self.mentions.next().and_then(|mention| mention.id) {
            out.push(b'#');
            decimal(out, id);
        } else {
            out.push(b'(');
            address(out, handle);
            out.push(b')');
        }
    }
}

/// Appends the names of an enum's value or of a set of flags. Gives the number instead if there is no name.
fn enum_names(def: &EnumDef, value: u64) -> Result<impl FnOnce(&mut Vec<u8>), i64> {
    let whole = def.name_of(value);
    if whole.is_none() && (!def.flags || value == 0) {
        return Err(if def.size == 4 { (value as i32).into() } else { value as i64 });
    }
    Ok(move |out: &mut Vec<u8>| {
        if let Some(name) = whole {
            return out.extend_from_slice(name.as_bytes());
        }
        let (mut rest, mut unnamed) = (value, 0);
        while rest != 0 {
            let bit = 1 << rest.trailing_zeros();
            rest ^= bit;
            match def.name_of(bit) {
                Some(name) => out.extend(name.bytes().chain([b'|'])),
                None => unnamed |= bit,
            }
        }
        if unnamed == 0 { out.truncate(out.len() - 1) } else { address(out, unnamed) }
    })
}

/// The shortest digits that read back as the same number; else `NaN`, `Infinity` or `-Infinity`.
fn float(out: &mut Vec<u8>, value: impl zmij::Float + Into<f64>) {
    let (mut digits, wide) = (zmij::Buffer::new(), value.into());
    // Most floats in calls are small whole numbers, and this is quicker. It gives the same digits.
    let whole = wide as u16;
    if f64::from(whole).to_bits() == wide.to_bits() {
        decimal(out, whole);
        return out.extend_from_slice(b".0");
    }
    let text = match wide {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => digits.format(value),
    };
    out.extend_from_slice(text.as_bytes());
}

const LINE_BYTES: usize = 64 << 10;

const OUTPUT: &str = "<output>";
const UNREADABLE: &str = "<unreadable>";
const NOT_READ: &str = "<not read>";

/// Writes the members of an object that its user has opened.
pub(crate) struct JsonValues<'a, 'sink> {
    pub json: &'a mut Json<'sink>,
    pub names: Names<'a>,
}

impl Visitor for JsonValues<'_, '_> {
    #[inline]
    fn field(&mut self, name: &str) {
        self.json.key(name);
    }

    #[inline]
    fn value(&mut self, value: Value) {
        let json = &mut *self.json;
        match value {
            Value::Null | Value::Handle(_, 0) => json.null(),
            Value::Unsigned(value) => json.number(value),
            Value::Signed(value) => json.signed(value),
            Value::F32(value) if value.is_finite() => float(json.next(), value),
            Value::F64(value) if value.is_finite() => float(json.next(), value),
            Value::F32(value) => json.plain(|out| float(out, value)),
            Value::F64(value) => json.plain(|out| float(out, value)),
            Value::Bool(value @ 0..=1) => json.boolean(value == 1),
            Value::Bool(value) => json.number(value),
            Value::Address(value) => json.address(value),
            Value::Enum(def, value) => match enum_names(def, value) {
                Ok(names) => json.plain(names),
                Err(number) => json.signed(number),
            },
            Value::Handle(kind, handle) => json.plain(|out| self.names.write_next(out, kind, handle)),
            Value::Text(text) => json.text(text),
            Value::Bytes(bytes) => json.bytes(bytes),
            Value::Output(_) => json.word(OUTPUT),
            Value::UnknownStruct(s_type) => json.object(|json| {
                json.key("sType").signed(s_type.into());
                json.key("unknown").boolean(true);
            }),
            Value::Unreadable => json.word(UNREADABLE),
            Value::NotRead => json.word(NOT_READ),
        }
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.json.next().push(b'{');
        if let StructForm::Typed(_, name) = &def.form {
            self.json.key("sType").word(name);
        }
    }

    fn close_struct(&mut self) {
        self.json.buffer.push(b'}');
    }

    fn open_list(&mut self) {
        self.json.next().push(b'[');
    }

    fn close_list(&mut self) {
        self.json.buffer.push(b']');
    }
}

/// Writes `name: value` pairs for people. It cuts long arrays short and leaves out empty chains.
pub(crate) struct TextValues<'a> {
    out: &'a mut Vec<u8>,
    names: Names<'a>,
    /// How many elements of an array to show.
    most: usize,
    /// Once the text reaches this far, each open array is cut at its next element.
    end: usize,
    /// For each open struct or list, its number of values so far if it is a list.
    open: Vec<Option<usize>>,
    is_first: bool,
    /// Where the `pNext` that waits for its value starts, and whether it was first.
    chain: Option<(usize, bool)>,
    /// Where the text is to be cut when the list at this depth ends.
    cut: Option<(usize, usize)>,
}

impl<'a> TextValues<'a> {
    pub fn new(out: &'a mut Vec<u8>, names: Names<'a>, most: usize) -> Self {
        Self { end: out.len() + LINE_BYTES, out, names, most, open: Vec::new(), is_first: true, chain: None, cut: None }
    }

    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_first) {
            self.put(", ");
        }
    }

    fn start_value(&mut self) {
        self.chain = None;
        let depth = self.open.len();
        if let Some((_, at)) = self.cut {
            self.out.truncate(at);
        }
        if let Some(Some(count)) = self.open.last_mut() {
            *count += 1;
            if (*count > self.most || (*count > 1 && self.out.len() > self.end)) && self.cut.is_none() {
                self.cut = Some((depth, self.out.len()));
            }
            self.separate();
        }
    }

    fn put_total(&mut self, count: usize) {
        self.put("... ");
        decimal(self.out, count);
        self.put(" in all");
    }
}

impl Visitor for TextValues<'_> {
    fn field(&mut self, name: &str) {
        self.chain = (name == "pNext").then_some((self.out.len(), self.is_first));
        self.separate();
        self.put(name);
        self.put(": ");
    }

    fn value(&mut self, value: Value) {
        if let (Value::Null, Some((start, was_first))) = (value, self.chain.take()) {
            self.out.truncate(start);
            self.is_first = was_first;
            return;
        }
        self.start_value();
        match value {
            Value::Null | Value::Handle(_, 0) => self.put("null"),
            Value::Unsigned(value) => decimal(self.out, value),
            Value::Signed(value) => decimal(self.out, value),
            Value::F32(value) => float(self.out, value),
            Value::F64(value) => float(self.out, value),
            Value::Bool(0) => self.put("false"),
            Value::Bool(1) => self.put("true"),
            Value::Bool(value) => decimal(self.out, value),
            Value::Address(value) => address(self.out, value),
            Value::Enum(def, value) => match enum_names(def, value) {
                Ok(names) => names(self.out),
                Err(number) => decimal(self.out, number),
            },
            Value::Handle(kind, handle) => self.names.write_next(self.out, kind, handle),
            Value::Text(text) => {
                escape::quoted(self.out, &text[..text.len().min(NAME_BYTES)]);
                if text.len() > NAME_BYTES {
                    self.put_total(text.len());
                }
            }
            Value::Bytes(bytes) => {
                let shown = &bytes[..bytes.len().min(4 * self.most)];
                self.put("<");
                escape::hex(self.out, shown);
                if shown.len() < bytes.len() {
                    self.put_total(bytes.len());
                }
                self.put(">");
            }
            Value::Output(_) => self.put(OUTPUT),
            Value::UnknownStruct(s_type) => self.put(&format!("<unknown struct {s_type}>")),
            Value::Unreadable => self.put(UNREADABLE),
            Value::NotRead => self.put(NOT_READ),
        }
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.start_value();
        if let StructForm::Typed(..) = def.form {
            self.put(&def.name);
        }
        self.put("{");
        self.open.push(None);
        self.is_first = true;
    }

    fn close_struct(&mut self) {
        self.open.pop();
        self.put("}");
        self.is_first = false;
    }

    fn open_list(&mut self) {
        self.start_value();
        self.put("[");
        self.open.push(Some(0));
        self.is_first = true;
    }

    fn close_list(&mut self) {
        let cut = self.cut.take_if(|(depth, _)| *depth == self.open.len());
        if let (Some(Some(count)), Some((_, at))) = (self.open.pop(), cut) {
            self.out.truncate(at);
            self.put(", ");
            self.put_total(count);
        }
        self.put("]");
        self.is_first = false;
    }
}
