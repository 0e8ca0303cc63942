//! A call's values as JSON, with long arrays and strings cut short.

use crate::call::Half;
use crate::values::{JsonValues, Names};
use crate::writer::Json;
use vktape_format::codec::CodecError;
use vktape_format::codec::visit::{self, Value, Visitor};
use vktape_format::schema::StructDef;

const ELEMENTS: usize = 128;
/// After this many values, each array is cut after its first element.
const VALUES: usize = 8192;
const BYTES: usize = 2048;

struct Excerpt<'a, 'sink> {
    values: JsonValues<'a, 'sink>,
    /// For each open struct or list that is shown, its number of elements so far if it is a list.
    open: Vec<Option<usize>>,
    /// Whether the innermost of those is being cut, and how many structs and lists are open in what is left out.
    is_cut: bool,
    hidden: usize,
    shown: usize,
}

/// Writes the members `args`, and `outputs` and `result` if the call has them.
pub(super) fn members(json: &mut Json, input: Option<Half>, output: Option<Half>) {
    // A call is kept only once it has been read through, so reading it again cannot fail.
    if let Some(own) = input {
        let _ =
            object(json.key("args"), &own, |out| visit::input(own.schema, own.command, own.payload, own.is_torn, out));
    }
    if let Some(own) = output {
        let _ = object(json.key("outputs"), &own, |out| visit::outputs(own.schema, own.command, own.payload, out));
        if let Ok(Some(result)) = visit::result(own.schema, own.command, own.payload) {
            JsonValues { json: json.key("result"), names: Names::new(own.schema, &[]) }.value(result);
        }
    }
}

fn object(
    json: &mut Json,
    half: &Half,
    walk: impl FnOnce(&mut Excerpt) -> Result<(), CodecError>,
) -> Result<(), CodecError> {
    json.object(|json| {
        let values = JsonValues { json, names: Names::new(half.schema, half.mentions) };
        walk(&mut Excerpt { values, open: Vec::new(), is_cut: false, hidden: 0, shown: 0 })
    })
}

impl Excerpt<'_, '_> {
    /// Whether the value, struct or list that starts here is shown.
    fn admits(&mut self) -> bool {
        if let (0, Some(Some(count))) = (self.hidden, self.open.last_mut()) {
            *count += 1;
            self.is_cut |= *count > if self.shown < VALUES { ELEMENTS } else { 1 };
        }
        self.shown += usize::from(!self.is_cut);
        !self.is_cut
    }

    fn enter(&mut self, count: Option<usize>, open: impl FnOnce(&mut JsonValues)) {
        if self.admits() {
            self.open.push(count);
            open(&mut self.values);
        } else {
            self.hidden += 1;
        }
    }

    fn leave(&mut self, close: impl FnOnce(&mut JsonValues)) {
        if self.hidden > 0 {
            return self.hidden -= 1;
        }
        if let (Some(Some(count)), true) = (self.open.pop(), std::mem::take(&mut self.is_cut)) {
            self.values.json.word(&format!("… {count} in all"));
        }
        close(&mut self.values);
    }
}

impl Visitor for Excerpt<'_, '_> {
    fn field(&mut self, name: &str) {
        if !self.is_cut {
            self.values.field(name);
        }
    }

    fn value(&mut self, value: Value) {
        match (self.admits(), value) {
            (false, Value::Handle(_, 1..)) => self.values.names.pass_over(),
            (false, _) => {}
            (_, Value::Text(all) | Value::Bytes(all)) if all.len() > BYTES => {
                self.values.value(if let Value::Text(_) = value {
                    Value::Text(&all[..BYTES])
                } else {
                    Value::Bytes(&all[..BYTES])
                });
                let out = &mut self.values.json.buffer;
                out.pop();
                out.extend(format!("… {} bytes in all\"", all.len()).bytes());
            }
            _ => self.values.value(value),
        }
    }

    fn open_struct(&mut self, def: &StructDef) {
        self.enter(None, |values| values.open_struct(def));
    }

    fn close_struct(&mut self) {
        self.leave(|values| values.close_struct());
    }

    fn open_list(&mut self) {
        self.enter(Some(0), |values| values.open_list());
    }

    fn close_list(&mut self) {
        self.leave(|values| values.close_list());
    }
}
