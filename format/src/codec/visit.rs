//! Reads a call by the trace's own schema and shows its values to a visitor, in the order of their declaration.

use super::{CodecError, Cursor, link};
use crate::api::{Flow, ObjectKind, Scalar, Type};
use crate::limits;
use crate::schema::{CommandDef, EnumDef, FieldDef, Form, Schema, StructDef, StructForm, Target};

type Result<T> = std::result::Result<T, CodecError>;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A null pointer, one that the specification ignores here, or a union with no active arm.
    Null,
    Unsigned(u64),
    Signed(i64),
    F32(f32),
    F64(f64),
    Bool(u32),
    /// A device address, or a value that means something only inside the program.
    Address(u64),
    Enum(&'a EnumDef, u64),
    Handle(ObjectKind, u64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// An output before the call, with room for this many elements.
    Output(usize),
    /// A chained struct with an sType that the layer did not know.
    UnknownStruct(i32),
    /// What the layer was reading when the program died.
    Unreadable,
    /// What would have been read after that.
    NotRead,
}

/// Receives a call's values. Each `field` is followed by one value, struct or list.
pub trait Visitor {
    fn field(&mut self, _name: &str) {}
    fn value(&mut self, value: Value);
    fn open_struct(&mut self, _def: &StructDef) {}
    fn close_struct(&mut self) {}
    fn open_list(&mut self) {}
    fn close_list(&mut self) {}
}

/// Collects the handles of a call, nulls included. It stops at one more than the limit.
impl Visitor for Vec<(ObjectKind, u64)> {
    fn value(&mut self, value: Value) {
        if let Value::Handle(kind, handle) = value
            && self.len() <= limits::HANDLES
        {
            self.push((kind, handle));
        }
    }
}

/// Shows each parameter of an Input. A `torn` one may end anywhere.
pub fn input(
    schema: &Schema,
    command: &CommandDef,
    payload: &[u8],
    torn: bool,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let mut walk = Walk::new(schema, payload, visitor, false);
    walk.torn = torn;
    match walk.take(command.measure.head)? {
        Some(head) => walk.fields(&command.parameters, &mut Cursor(head))?,
        None => command.parameters.iter().for_each(|parameter| {
            walk.visitor.field(&parameter.name);
            walk.visitor.value(Value::NotRead);
        }),
    }
    walk.finish()
}

/// The result in an Output, zero-extended, unless the command returns none.
#[inline]
pub fn result_word(schema: &Schema, command: &CommandDef, payload: &[u8]) -> Result<Option<u64>> {
    let Some(ty) = command.returns else { return Ok(None) };
    Ok(Some(word(Cursor(payload).take(schema.head(ty).ok_or(CodecError::Undefined)?)?)))
}

/// The result in an Output, unless the command returns none.
pub fn result<'a>(schema: &'a Schema, command: &CommandDef, payload: &[u8]) -> Result<Option<Value<'a>>> {
    command.returns.zip(result_word(schema, command, payload)?).map(|(ty, word)| plain(schema, ty, word)).transpose()
}

/// Shows each output parameter of an Output. One of a failed call has none.
pub fn outputs(schema: &Schema, command: &CommandDef, payload: &[u8], visitor: &mut impl Visitor) -> Result<()> {
    let mut walk = Walk::new(schema, payload, visitor, true);
    walk.tail.take(command.returns.and_then(|ty| schema.head(ty)).unwrap_or(0))?;
    if !walk.tail.0.is_empty() {
        for parameter in command.parameters.iter().filter(|parameter| parameter.flow != Flow::In) {
            walk.fields(std::slice::from_ref(parameter), &mut Cursor(&[]))?;
        }
    }
    walk.finish()
}

#[inline]
fn word(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[inline]
fn plain(schema: &Schema, ty: Type, word: u64) -> Result<Value<'_>> {
    Ok(match ty {
        Type::Scalar(Scalar::Byte | Scalar::U16 | Scalar::U32 | Scalar::U64) => Value::Unsigned(word),
        Type::Scalar(Scalar::I32) => Value::Signed((word as i32).into()),
        Type::Scalar(Scalar::I64) => Value::Signed(word as i64),
        Type::Scalar(Scalar::F32) => Value::F32(f32::from_bits(word as u32)),
        Type::Scalar(Scalar::F64) => Value::F64(f64::from_bits(word)),
        Type::Scalar(Scalar::Bool) => Value::Bool(word as u32),
        Type::Scalar(Scalar::Address) | Type::Host(_) => Value::Address(word),
        Type::Handle(kind) => Value::Handle(kind, word),
        Type::Enum(id) => Value::Enum(schema.enumeration(id).ok_or(CodecError::Undefined)?, word),
        Type::Struct(_) => return Err(CodecError::Undefined),
    })
}

struct Walk<'a, V> {
    schema: &'a Schema,
    /// What follows the plain bytes that have been taken so far.
    tail: Cursor<'a>,
    visitor: &'a mut V,
    returned: bool,
    torn: bool,
    /// Whether a torn packet has run out, and whether the visitor has been told where.
    ended: bool,
    told: bool,
    depth: usize,
}

impl<'a, V: Visitor> Walk<'a, V> {
    fn new(schema: &'a Schema, payload: &'a [u8], visitor: &'a mut V, returned: bool) -> Self {
        Self { schema, tail: Cursor(payload), visitor, returned, torn: false, ended: false, told: false, depth: 0 }
    }

    fn finish(self) -> Result<()> {
        if self.tail.0.is_empty() || self.ended { Ok(()) } else { Err(CodecError::Long) }
    }

    /// Reads from the tail; `None` is the end of a torn packet.
    fn read<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        match if self.ended { Err(CodecError::Short) } else { read(self) } {
            Err(CodecError::Short) if self.torn => {
                self.ended = true;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn take(&mut self, count: usize) -> Result<Option<&'a [u8]>> {
        self.read(|walk| walk.tail.take(count))
    }

    /// Shows the value, or the gap where a torn packet lacks it.
    fn show(&mut self, value: Option<Value>) -> Result<()> {
        let gap = if self.told { Value::NotRead } else { Value::Unreadable };
        self.told |= value.is_none();
        self.visitor.value(value.unwrap_or(gap));
        Ok(())
    }

    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::DEPTH {
            return Err(CodecError::Limit("nesting"));
        }
        self.depth += 1;
        let outcome = inside(self);
        self.depth -= 1;
        outcome
    }

    fn head(&self, ty: Type) -> Result<usize> {
        self.schema.head(ty).ok_or(CodecError::Undefined)
    }

    fn definition(&self, id: u16) -> Result<&'a StructDef> {
        self.schema.structure(id).ok_or(CodecError::Undefined)
    }

    fn fields(&mut self, fields: &'a [FieldDef], head: &mut Cursor<'a>) -> Result<()> {
        for field in fields {
            self.visitor.field(&field.name);
            match field.form {
                Form::Value => self.value(field.ty, head)?,
                Form::Array(count) if field.ty == Type::Scalar(Scalar::Byte) => {
                    self.visitor.value(Value::Bytes(head.take(count.into())?));
                }
                Form::Array(count) => self.list(count.into(), false, |walk| walk.value(field.ty, head))?,
                _ if field.flow == Flow::Out && !self.returned => {
                    let room = self.read(|walk| walk.skip_outline(field))?;
                    self.show(room.map(|room| room.map_or(Value::Null, Value::Output)))?;
                }
                Form::Chain => self.chain()?,
                Form::Arm => self.arm(field.ty)?,
                Form::AnyHandle => {
                    let bytes = self.take(12)?;
                    self.show(bytes.map(|bytes| Value::Handle(word(&bytes[..4]) as i32, word(&bytes[4..]))))?;
                }
                Form::Pointer(target) => self.pointer(field.ty, target)?,
                Form::Pointers(target) => match self.read(|walk| walk.tail.count())? {
                    Some(Some(count)) => self.list(count, true, |walk| walk.pointer(field.ty, target))?,
                    missing => self.show(missing.map(|_| Value::Null))?,
                },
            }
        }
        Ok(())
    }

    /// A list whose elements are `in_tail` stops where a torn packet ends.
    fn list(&mut self, count: usize, in_tail: bool, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.visitor.open_list();
        for _ in 0..count {
            element(self)?;
            if in_tail && self.ended {
                break;
            }
        }
        self.visitor.close_list();
        Ok(())
    }

    #[inline]
    fn value(&mut self, ty: Type, head: &mut Cursor<'a>) -> Result<()> {
        let bytes = head.take(self.head(ty)?)?;
        match ty {
            Type::Struct(id) => {
                let def = self.definition(id)?;
                self.structure(def, &def.fields, bytes)
            }
            _ => self.show(Some(plain(self.schema, ty, word(bytes))?)),
        }
    }

    fn structure(&mut self, def: &'a StructDef, fields: &'a [FieldDef], head: &'a [u8]) -> Result<()> {
        self.visitor.open_struct(def);
        self.nested(|walk| match def.form {
            StructForm::Overlay => fields.chunks(1).try_for_each(|arm| walk.fields(arm, &mut Cursor(head))),
            _ => walk.fields(fields, &mut Cursor(head)),
        })?;
        self.visitor.close_struct();
        Ok(())
    }

    fn element(&mut self, ty: Type) -> Result<()> {
        match self.take(self.head(ty)?)? {
            Some(head) => self.value(ty, &mut Cursor(head)),
            None => self.show(None),
        }
    }

    fn pointer(&mut self, ty: Type, target: Target) -> Result<()> {
        match self.read(|walk| walk.tail.count())? {
            Some(Some(count)) if ty == Type::Scalar(Scalar::Byte) => {
                let bytes = self.take(count)?;
                self.show(bytes.map(if target == Target::Text { Value::Text } else { Value::Bytes }))
            }
            Some(Some(1)) if target == Target::One => self.element(ty),
            Some(Some(1..)) if self.torn && self.tail.0.is_empty() => {
                self.ended = true;
                self.show(None)
            }
            Some(Some(count)) => self.list(count, true, |walk| walk.element(ty)),
            missing => self.show(missing.map(|_| Value::Null)),
        }
    }

    fn arm(&mut self, ty: Type) -> Result<()> {
        let Type::Struct(id) = ty else { return Err(CodecError::Undefined) };
        let def = self.definition(id)?;
        let index = match self.read(|walk| walk.tail.count())? {
            Some(Some(index)) => index,
            missing => return self.show(missing.map(|_| Value::Null)),
        };
        let arm = def.fields.get(index).ok_or(CodecError::Selector("a union"))?;
        let size = match arm.form {
            Form::Value => self.head(arm.ty)?,
            Form::Array(count) => self.head(arm.ty)? * usize::from(count),
            _ => 0,
        };
        match self.take(size)? {
            Some(head) => self.structure(def, std::slice::from_ref(arm), head),
            None => self.show(None),
        }
    }

    /// The next struct of a chain: its definition, or the sType that the layer did not know.
    fn link(&mut self) -> Result<Option<std::result::Result<&'a StructDef, i32>>> {
        let marker = self.tail.byte()?;
        if marker == link::END {
            return Ok(None);
        }
        let s_type = i32::from_le_bytes(self.tail.array()?);
        match marker {
            link::KNOWN => Ok(Some(Ok(self.schema.by_s_type(s_type).ok_or(CodecError::Undefined)?))),
            link::UNKNOWN => Ok(Some(Err(s_type))),
            _ => Err(CodecError::Chain),
        }
    }

    /// A chain is shown as a list of its structs, or as null if it is empty.
    fn chain(&mut self) -> Result<()> {
        let mut next = self.read(Self::link)?;
        if !matches!(next, Some(Some(_))) {
            return self.show(next.map(|_| Value::Null));
        }
        self.visitor.open_list();
        for _ in 0..=limits::CHAIN_LENGTH {
            match next {
                Some(Some(Ok(def))) => match self.take(def.measure.head)? {
                    Some(head) => self.structure(def, &def.fields[1..], head)?,
                    None => self.show(None)?,
                },
                Some(Some(Err(s_type))) => self.visitor.value(Value::UnknownStruct(s_type)),
                Some(None) => {}
                None => self.show(None)?,
            }
            if self.ended || matches!(next, Some(None)) {
                self.visitor.close_list();
                return Ok(());
            }
            next = self.read(Self::link)?;
        }
        Err(CodecError::Limit("the length of a chain"))
    }

    /// Passes over an output's outline, and gives its length unless it is null.
    fn skip_outline(&mut self, field: &'a FieldDef) -> Result<Option<usize>> {
        if field.form == Form::Chain {
            for links in 0..=limits::CHAIN_LENGTH {
                match self.link()? {
                    Some(Ok(def)) => self.skip_outlines(&def.fields[1..])?,
                    Some(Err(_)) => {}
                    None => return Ok((links > 0).then_some(1)),
                }
            }
            return Err(CodecError::Limit("the length of a chain"));
        }
        let count = self.tail.count()?;
        self.skip_struct_outlines(field.ty, count.unwrap_or(0))?;
        Ok(count)
    }

    fn skip_struct_outlines(&mut self, ty: Type, count: usize) -> Result<()> {
        let Type::Struct(id) = ty else { return Ok(()) };
        let def = self.definition(id)?;
        if def.measure.has_outline { (0..count).try_for_each(|_| self.skip_outlines(&def.fields)) } else { Ok(()) }
    }

    fn skip_outlines(&mut self, fields: &'a [FieldDef]) -> Result<()> {
        self.nested(|walk| {
            fields.iter().try_for_each(|field| match field.form {
                Form::Value => walk.skip_struct_outlines(field.ty, 1),
                Form::Array(count) => walk.skip_struct_outlines(field.ty, count.into()),
                _ if field.is_outlined() => walk.skip_outline(field).map(drop),
                _ => Ok(()),
            })
        })
    }
}
