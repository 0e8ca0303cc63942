//! One half of a call, an Input or an Output, as JSON members or as text.

use crate::values::{JsonValues, Names, TextValues};
use crate::writer::Json;
use vktape_format::Packet;
use vktape_format::calls::{Call, Kept};
use vktape_format::codec::{CodecError, visit};
use vktape_format::objects::Mention;
use vktape_format::schema::{CommandDef, Schema};

#[derive(Clone, Copy)]
pub(crate) struct Half<'a> {
    pub schema: &'a Schema,
    pub command: &'a CommandDef,
    pub payload: &'a [u8],
    pub mentions: &'a [Mention],
    pub is_torn: bool,
}

impl<'a> Half<'a> {
    pub fn of(packet: &Packet<'a>, command: &'a CommandDef, mentions: &'a [Mention]) -> Self {
        Self { schema: packet.schema, command, payload: packet.payload, mentions, is_torn: packet.torn.is_some() }
    }

    /// `None` if the call was too large to keep.
    pub fn input_of(call: &'a Call, schema: &'a Schema) -> Option<Self> {
        let Kept { payload, mentions } = &call.input;
        Some(Self { schema, command: call.definition(schema)?, payload, mentions, is_torn: call.torn.is_some() })
    }

    /// `None` too if the call has not returned.
    pub fn output_of(call: &'a Call, schema: &'a Schema) -> Option<Self> {
        let (Kept { payload, mentions }, command) = (&call.output, call.definition(schema)?);
        call.has_returned.then_some(Self { schema, command, payload, mentions, is_torn: false })
    }

    fn names(&self) -> Names<'a> {
        Names::new(self.schema, self.mentions)
    }

    /// An Input's arguments, as an object.
    pub fn input_json(&self, json: &mut Json) -> Result<(), CodecError> {
        json.object(|json| {
            let mut values = JsonValues { json, names: self.names() };
            visit::input(self.schema, self.command, self.payload, self.is_torn, &mut values)
        })
    }

    /// An Output's parameters under `key`, then its `result` unless the command returns none.
    pub fn output_json(&self, json: &mut Json, key: &str) -> Result<(), CodecError> {
        json.key(key).object(|json| {
            let mut values = JsonValues { json, names: self.names() };
            visit::outputs(self.schema, self.command, self.payload, &mut values)
        })?;
        if let Some(result) = visit::result(self.schema, self.command, self.payload)? {
            visit::Visitor::value(&mut JsonValues { json: json.key("result"), names: self.names() }, result);
        }
        Ok(())
    }

    /// `vkName(arguments)`, with at most `most` elements of each array.
    pub fn input_text(&self, out: &mut Vec<u8>, most: usize) -> Result<(), CodecError> {
        out.extend_from_slice(self.command.name.as_bytes());
        out.push(b'(');
        let mut values = TextValues::new(out, self.names(), most);
        visit::input(self.schema, self.command, self.payload, self.is_torn, &mut values)?;
        out.push(b')');
        Ok(())
    }

    /// ` -> result, outputs`, or nothing for a call that has neither.
    pub fn output_text(&self, out: &mut Vec<u8>, most: usize) -> Result<(), CodecError> {
        let mut add = |lead: &[u8], write: &dyn Fn(&mut TextValues) -> Result<(), CodecError>| {
            let start = out.len();
            out.extend_from_slice(lead);
            write(&mut TextValues::new(out, self.names(), most))?;
            let is_empty = out.len() == start + lead.len();
            out.truncate(if is_empty { start } else { out.len() });
            Ok(!is_empty)
        };
        let result = visit::result(self.schema, self.command, self.payload)?;
        let has_result = add(b" -> ", &|values| {
            result.into_iter().for_each(|result| visit::Visitor::value(values, result));
            Ok(())
        })?;
        let lead: &[u8] = if has_result { b", " } else { b" -> " };
        add(lead, &|values| visit::outputs(self.schema, self.command, self.payload, values)).map(drop)
    }
}
