//! A call's arguments as JSON: all that a driver may read, and nothing else.
//!
//! Numbers are their bits. A handle is `"@KIND:VALUE"`, a value that belongs to the program is `"host:VALUE"` or, if a driver
//! can do without it, `"optional:VALUE"`. An output is `"out"`, or the chain and arrays that the program has set up in it.

use crate::walk::Position;
use ash::vk::{self, DescriptorType, ObjectType};
use serde_json::{Map, Value, json};
use std::ffi::CStr;
use vktape_format::api::{
    COMMANDS, Facts, Field, Flow, HANDLES, Kind, Len, ObjectKind, Pointer, STRUCTS, Scalar, Shape, Type, chain,
    struct_by_s_type,
};

/// Longer runs of bytes are given as a hash.
const LONGEST_BYTES: usize = 64;

/// # Safety
/// `args` points at valid arguments of `command`, and `facts` has seen the calls before it.
pub unsafe fn inputs(command: u16, args: *const u8, facts: &Facts) -> Value {
    fields(Position::of_call(command, args, facts), COMMANDS[usize::from(command)].parameters, false).into()
}

/// What a call has given to the program, in the same form.
///
/// # Safety
/// As for [`inputs`], and the call has returned with outputs.
pub unsafe fn outputs(command: u16, args: *const u8, facts: &Facts) -> Value {
    let at = Position { has_returned: true, ..Position::of_call(command, args, facts) };
    let rows = COMMANDS[usize::from(command)].parameters.iter().filter(|row| row.flow != Flow::In);
    Value::Object(rows.map(|row| (row.name.to_owned(), field(at, row, false))).collect())
}

/// The places of the handles that a call gives to the program.
///
/// # Safety
/// `args` points at valid arguments of `command`.
pub unsafe fn output_handles(command: u16, args: *const u8, facts: &Facts) -> Vec<(ObjectKind, *mut u64)> {
    let at = Position::of_call(command, args, facts);
    let mut places = Vec::new();
    for field in COMMANDS[usize::from(command)].parameters.iter().filter(|field| field.flow == Flow::Out) {
        if let (Type::Handle(kind), Shape::Pointer(how)) = (field.ty, field.shape) {
            let first = at.pointer(field.offset).cast::<u64>();
            let count = if first.is_null() { 0 } else { at.length(how.len, 0).unwrap_or(0) };
            places.extend((0..count).map(|index| (kind, first.wrapping_add(index))));
        }
    }
    places
}

pub fn handle(kind: ObjectKind, value: u64) -> Value {
    if value == 0 { Value::Null } else { format!("@{kind}:{value:#x}").into() }
}

/// The little-endian number at `at`.
fn bits(at: *const u8, size: usize) -> u64 {
    bytes(at, size).iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn bytes<'a>(at: *const u8, size: usize) -> &'a [u8] {
    // SAFETY: the walk reaches only what the promise of `inputs` covers.
    unsafe { std::slice::from_raw_parts(at, size) }
}

fn text(at: *const u8) -> Value {
    // SAFETY: as for `bytes`.
    unsafe { CStr::from_ptr(at.cast()) }.to_string_lossy().into()
}

/// The fields of the struct at hand; in an output, only what the program has set up.
fn fields(at: Position, rows: &[Field], is_output: bool) -> Map<String, Value> {
    let is_stride = |row: &Field| {
        let stride = |other: &Field| if let Shape::Pointer(how) = other.shape { how.stride } else { None };
        rows.iter().filter_map(stride).any(|stride| stride.offset == row.offset)
    };
    let is_set_up = |row: &Field| matches!(row.shape, Shape::Chain) || row.flow == Flow::Out;
    let wanted = rows.iter().filter(|row| !is_stride(row) && (!is_output || is_set_up(row)));
    let is_unwritten = |row: &Field| is_output || (row.flow == Flow::Out && !at.has_returned);
    wanted.map(|row| (row.name.to_owned(), field(at, row, is_unwritten(row)))).collect()
}

fn field(at: Position, row: &Field, is_output: bool) -> Value {
    let place = at.this.wrapping_add(row.offset.into());
    match row.shape {
        Shape::Value if row.nullable && matches!(row.ty, Type::Host(_)) => {
            format!("optional:{}", bits(place, 8)).into()
        }
        Shape::Value => value(at, row.ty, place, is_output),
        Shape::Array(count) => list(at, row.ty, place, count.into(), row.ty.size(), is_output),
        Shape::Counted(_, count) => list(at, row.ty, place, at.read(count) as usize, row.ty.size(), is_output),
        Shape::Text(_) => text(place),
        Shape::Arm(selector) => {
            let Type::Struct(id) = row.ty else { unreachable!("a selector selects in a union") };
            let union = &STRUCTS[usize::from(id)];
            let Kind::Tagged(arms) = union.kind else { unreachable!("a selected union is tagged") };
            let arm = arms.iter().position(|values| values.contains(&(at.read(selector) as i32)));
            arm.map(|arm| at.inside(id, place, |at| fields(at, &union.fields[arm..=arm], false))).into()
        }
        Shape::AnyHandle(selector, is_report_kind) => {
            let stated = at.read(selector) as i32;
            let kind = HANDLES.iter().find(|info| stated == if is_report_kind { info.report_kind } else { info.kind });
            handle(kind.map_or(0, |info| info.kind), bits(place, 8))
        }
        Shape::Chain => links(at, at.pointer(row.offset), is_output),
        Shape::Pointer(how) => pointer(at, row, how, is_output),
    }
}

fn value(at: Position, ty: Type, place: *const u8, is_output: bool) -> Value {
    match ty {
        Type::Struct(id) => match &STRUCTS[usize::from(id)] {
            union if matches!(union.kind, Kind::Overlay) && !is_output => json!(bytes(place, union.size)),
            info => at.inside(id, place, |at| fields(at, info.fields, is_output)).into(),
        },
        _ if is_output => "out".into(),
        Type::Scalar(_) | Type::Enum(_) => bits(place, ty.size()).into(),
        Type::Handle(kind) => handle(kind, bits(place, 8)),
        Type::Host(size) => format!("host:{}", bits(place, size.into())).into(),
    }
}

fn list(at: Position, ty: Type, first: *const u8, count: usize, stride: usize, is_output: bool) -> Value {
    match ty {
        Type::Scalar(_) if is_output => format!("{count} out").into(),
        Type::Scalar(Scalar::Byte | Scalar::U32) if count > LONGEST_BYTES => {
            format!("{count} with hash {:x}", xxhash_rust::xxh3::xxh3_64(bytes(first, count * stride))).into()
        }
        _ => (0..count).map(|index| value(at, ty, first.wrapping_add(index * stride), is_output)).collect(),
    }
}

fn links(at: Position, first: *const u8, is_output: bool) -> Value {
    // SAFETY: as for `bytes`.
    let nodes = unsafe { chain(first.cast()) };
    let describe = |node: &vk::BaseInStructure| {
        let id = struct_by_s_type(node.s_type.as_raw())?;
        let info = &STRUCTS[usize::from(id)];
        let own = at.inside(id, std::ptr::from_ref(node).cast(), |at| fields(at, &info.fields[1..], is_output));
        Some(json!({ info.name: own }))
    };
    nodes.filter_map(describe).collect()
}

fn pointer(at: Position, row: &Field, how: Pointer, is_output: bool) -> Value {
    let target = at.pointer(row.offset);
    if target.is_null() || !at.allows(how.guard) {
        return Value::Null;
    }
    let elements = |len, first: *const u8, index, stride| match (len, at.length(len, index)) {
        _ if first.is_null() => Value::Null,
        (Len::One, _) => value(at, row.ty, first, is_output),
        (Len::Template(template), _) => template_data(at, at.read(template), first),
        (_, None) => text(first),
        (_, Some(0)) => Value::Null,
        (_, Some(count)) => list(at, row.ty, first, count, stride, is_output),
    };
    match how.each {
        None => elements(how.len, target, 0, how.stride.map_or(row.ty.size(), |stride| at.read(stride) as usize)),
        Some(_) if at.length(how.len, 0) == Some(0) => Value::Null,
        Some(each) => (0..at.length(how.len, 0).unwrap_or(0))
            .map(|index| elements(each, bits(target.wrapping_add(8 * index), 8) as *const u8, index, row.ty.size()))
            .collect(),
    }
}

fn template_data(at: Position, template: u64, data: *const u8) -> Value {
    let descriptor = |kind, place: *const u8| {
        let word = |index: usize| bits(place.wrapping_add(8 * index), 8);
        let object = |kind: ObjectType, index| handle(kind.as_raw(), word(index));
        let image = || json!([object(ObjectType::IMAGE_VIEW, 1), word(2) as u32]);
        match kind {
            DescriptorType::SAMPLER => object(ObjectType::SAMPLER, 0),
            DescriptorType::COMBINED_IMAGE_SAMPLER => json!([object(ObjectType::SAMPLER, 0), image()]),
            DescriptorType::SAMPLED_IMAGE | DescriptorType::STORAGE_IMAGE | DescriptorType::INPUT_ATTACHMENT => image(),
            DescriptorType::UNIFORM_TEXEL_BUFFER | DescriptorType::STORAGE_TEXEL_BUFFER => {
                object(ObjectType::BUFFER_VIEW, 0)
            }
            DescriptorType::ACCELERATION_STRUCTURE_KHR => object(ObjectType::ACCELERATION_STRUCTURE_KHR, 0),
            _ => json!([object(ObjectType::BUFFER, 0), word(1), word(2)]),
        }
    };
    let entry = |entry: &vk::DescriptorUpdateTemplateEntry| -> Value {
        let (first, count) = (data.wrapping_add(entry.offset), entry.descriptor_count as usize);
        match entry.descriptor_type {
            DescriptorType::INLINE_UNIFORM_BLOCK => json!(bytes(first, count)),
            kind => (0..count).map(|index| descriptor(kind, first.wrapping_add(index * entry.stride))).collect(),
        }
    };
    at.facts.template(template).unwrap_or_default().iter().map(entry).collect()
}

/// The names of the chained structs in a description.
pub fn chained(description: &Value) -> Vec<&str> {
    match description {
        Value::Array(items) => items.iter().flat_map(chained).collect(),
        Value::Object(fields) => {
            let own = fields.keys().map(String::as_str).filter(|name| name.starts_with("Vk"));
            own.chain(fields.values().flat_map(chained)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a description has a value that means something only inside the program, and cannot be done without.
pub fn needs_host(description: &Value) -> bool {
    match description {
        Value::Array(items) => items.iter().any(needs_host),
        Value::Object(fields) => fields.values().any(needs_host),
        _ => description.as_str().is_some_and(|text| text.starts_with("host:")),
    }
}

/// What a driver is to get of these arguments in another process: handles as `map` says, zero for the program's own
/// values, and no chained struct that needs one of those.
pub fn as_replayed(description: &Value, map: &dyn Fn(&str) -> Value) -> Value {
    match description {
        Value::Array(items) => {
            let is_link =
                |item: &Value| item.as_object().is_some_and(|link| link.keys().any(|name| name.starts_with("Vk")));
            items
                .iter()
                .map(|item| as_replayed(item, map))
                .filter(|item| !(is_link(item) && needs_host(item)))
                .collect()
        }
        Value::Object(fields) => {
            Value::Object(fields.iter().map(|(name, field)| (name.clone(), as_replayed(field, map))).collect())
        }
        Value::String(text) => match text.split_once(':') {
            Some((kind @ ("host" | "optional"), _)) => format!("{kind}:0").into(),
            Some((kind, _)) if kind.starts_with('@') => map(text),
            _ => description.clone(),
        },
        _ => description.clone(),
    }
}

/// The first place in which two descriptions differ, with both values.
pub fn difference(sent: &Value, received: &Value) -> Option<String> {
    let inner = |step: String, sent, received| Some(format!("/{step}{}", difference(sent, received)?));
    match (sent, received) {
        (Value::Array(sent), Value::Array(received)) if sent.len() == received.len() => {
            (0..sent.len()).find_map(|index| inner(index.to_string(), &sent[index], &received[index]))
        }
        (Value::Object(sent), Value::Object(received)) if sent.keys().eq(received.keys()) => {
            sent.keys().find_map(|name| inner(name.clone(), &sent[name], &received[name]))
        }
        _ => (sent != received).then(|| format!(": {:.300} became {:.300}", sent.to_string(), received.to_string())),
    }
}
