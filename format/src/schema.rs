//! The wire schema that a trace carries, so that any version can print it.
//!
//! It says how bytes are laid out on the wire and what they are called. It holds no native offset or size.

use crate::api::{self, ENUMS, Flow, HANDLES, Kind, Len, Name, ObjectKind, Role, STRUCTS, Shape, Type};
use crate::limits;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a pointer points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    One,
    List,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Value,
    Array(u16),
    Chain,
    Arm,
    AnyHandle,
    Pointer(Target),
    Pointers(Target),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldDef {
    pub name: String,
    pub ty: Type,
    pub form: Form,
    pub flow: Flow,
}

impl FieldDef {
    /// Whether it has a part in the outline of an output, not counting structs that it holds by value.
    pub fn is_outlined(&self) -> bool {
        self.form == Form::Chain || (matches!(self.form, Form::Pointer(_) | Form::Pointers(_)) && self.flow != Flow::In)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StructForm {
    Plain,
    Typed(i32, String),
    Overlay,
    Tagged,
}

/// What follows from a struct's fields. It is worked out on reading, never taken from a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    /// The size of its plain bytes.
    pub head: usize,
    pub has_outline: bool,
    /// How many values one of these holds directly, and how many of them are tails.
    values: usize,
    tails: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StructDef {
    pub name: String,
    pub form: StructForm,
    pub fields: Vec<FieldDef>,
    #[serde(skip)]
    pub measure: Measure,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnumDef {
    pub name: String,
    pub flags: bool,
    pub size: u8,
    /// Sorted by value.
    pub values: Vec<(u64, String)>,
}

impl EnumDef {
    pub fn name_of(&self, value: u64) -> Option<&str> {
        self.values.binary_search_by_key(&value, |row| row.0).ok().map(|index| &*self.values[index].1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandleDef {
    pub name: String,
    /// Whether its values are unique only within a device.
    pub of_device: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandDef {
    /// The name that the program called, and the command's own name if that was an alias.
    pub name: String,
    pub canonical: String,
    pub returns: Option<Type>,
    pub role: Role,
    pub parameters: Vec<FieldDef>,
    #[serde(skip)]
    pub measure: Measure,
    /// The same command in the tool's own tables, if they encode it in the same way.
    #[serde(skip)]
    pub native: Option<Name>,
}

/// One entry of a schema record. It may refer only to entries before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Definition {
    Handle(ObjectKind, HandleDef),
    Enum(u16, EnumDef),
    Struct(u16, StructDef),
    Command(u16, CommandDef),
}

/// Makes definitions from the tool's own tables, each only once.
#[derive(Default)]
pub struct Describer {
    described: HashSet<(bool, u16)>,
    commands: HashSet<Name>,
}

impl Describer {
    /// What is still missing for calls of `name`.
    pub fn command(&mut self, name: Name) -> Vec<Definition> {
        let mut out = Vec::new();
        if self.commands.is_empty() {
            let handles = HANDLES.iter();
            out.extend(
                handles.map(|h| Definition::Handle(h.kind, HandleDef { name: h.name.into(), of_device: h.of_device })),
            );
        }
        if self.commands.insert(name) {
            let info = name.command();
            info.returns.iter().for_each(|&ty| self.ty(ty, &mut out));
            let parameters = self.fields(info.parameters, &mut out);
            let (returns, role, canonical) = (info.returns, info.role, info.name.into());
            let measure = Measure::default();
            let command =
                CommandDef { name: name.text().into(), canonical, returns, role, parameters, measure, native: None };
            out.push(Definition::Command(name.0, command));
        }
        out
    }

    /// What is still missing for this struct to appear in a chain.
    pub fn chained(&mut self, id: u16) -> Vec<Definition> {
        let mut out = Vec::new();
        self.ty(Type::Struct(id), &mut out);
        out
    }

    fn fields(&mut self, fields: &[api::Field], out: &mut Vec<Definition>) -> Vec<FieldDef> {
        fields.iter().for_each(|field| self.ty(field.ty, out));
        fields.iter().map(|f| FieldDef { name: f.name.into(), ty: f.ty, form: form_of(f), flow: f.flow }).collect()
    }

    fn ty(&mut self, ty: Type, out: &mut Vec<Definition>) {
        match ty {
            Type::Enum(id) if self.described.insert((false, id)) => {
                let api::EnumInfo { name, flags, size, values } = ENUMS[usize::from(id)];
                let values = values.iter().map(|&(value, name)| (value, name.into())).collect();
                out.push(Definition::Enum(id, EnumDef { name: name.into(), flags, size, values }));
            }
            Type::Struct(id) if self.described.insert((true, id)) => {
                let info = &STRUCTS[usize::from(id)];
                let fields = self.fields(info.fields, out);
                let form = match info.kind {
                    Kind::Plain => StructForm::Plain,
                    Kind::Typed(value, name) => StructForm::Typed(value, name.into()),
                    Kind::Overlay => StructForm::Overlay,
                    Kind::Tagged(_) => StructForm::Tagged,
                };
                out.push(Definition::Struct(
                    id,
                    StructDef { name: info.name.into(), form, fields, measure: Measure::default() },
                ));
            }
            _ => {}
        }
    }
}

fn form_of(field: &api::Field) -> Form {
    let target = |len| match len {
        Len::One => Target::One,
        Len::Text => Target::Text,
        _ => Target::List,
    };
    match field.shape {
        Shape::Value => Form::Value,
        Shape::Array(count) => Form::Array(count),
        Shape::Text(_) => Form::Pointer(Target::Text),
        Shape::Counted(..) => Form::Pointer(Target::List),
        Shape::Arm(_) => Form::Arm,
        Shape::AnyHandle(..) => Form::AnyHandle,
        Shape::Chain => Form::Chain,
        Shape::Pointer(pointer) => {
            pointer.each.map_or(Form::Pointer(target(pointer.len)), |each| Form::Pointers(target(each)))
        }
    }
}

/// The definitions that a trace has made so far.
#[derive(Clone, Default)]
pub struct Schema {
    handles: HashMap<ObjectKind, HandleDef>,
    enums: HashMap<u16, EnumDef>,
    structs: HashMap<u16, StructDef>,
    /// The structs in the order of their definitions.
    order: Vec<u16>,
    by_s_type: HashMap<i32, u16>,
    commands: Vec<Option<CommandDef>>,
    foreign: Vec<String>,
    size: usize,
}

impl Schema {
    /// The schema of all of the tool's own tables.
    pub fn native() -> Self {
        let (mut schema, mut describer) = (Self::default(), Describer::default());
        let mut definitions: Vec<_> = Name::all().flat_map(|name| describer.command(name)).collect();
        definitions.extend((0..STRUCTS.len() as u16).flat_map(|id| describer.chained(id)));
        for definition in definitions {
            schema.define(definition).expect("the tool's own tables are well formed");
        }
        schema
    }

    #[inline]
    pub fn command(&self, id: u16) -> Option<&CommandDef> {
        self.commands.get(usize::from(id))?.as_ref()
    }

    pub fn handle(&self, kind: ObjectKind) -> Option<&HandleDef> {
        self.handles.get(&kind)
    }

    pub fn enumeration(&self, id: u16) -> Option<&EnumDef> {
        self.enums.get(&id)
    }

    pub fn structure(&self, id: u16) -> Option<&StructDef> {
        self.structs.get(&id)
    }

    pub fn by_s_type(&self, s_type: i32) -> Option<&StructDef> {
        self.structure(*self.by_s_type.get(&s_type)?)
    }

    /// How many definitions it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// All that is defined, in an order in which it can be defined again.
    pub fn definitions(&self) -> Vec<Definition> {
        let handles =
            BTreeMap::from_iter(&self.handles).into_iter().map(|(&kind, def)| Definition::Handle(kind, def.clone()));
        let enums = BTreeMap::from_iter(&self.enums).into_iter().map(|(&id, def)| Definition::Enum(id, def.clone()));
        let structs = self.order.iter().map(|id| Definition::Struct(*id, self.structs[id].clone()));
        let commands =
            self.commands.iter().enumerate().filter_map(|(id, def)| Some(Definition::Command(id as u16, def.clone()?)));
        handles.chain(enums).chain(structs).chain(commands).collect()
    }

    /// The chainable structs that the tool's own tables lack, or encode in another way.
    pub fn foreign_structs(&self) -> &[String] {
        &self.foreign
    }

    /// The size of a type's plain bytes, if it is defined.
    pub fn head(&self, ty: Type) -> Option<usize> {
        match ty {
            Type::Scalar(scalar) => Some(scalar.size()),
            Type::Enum(id) => Some(self.enumeration(id)?.size.into()),
            Type::Handle(_) => Some(8),
            Type::Host(size) => matches!(size, 4 | 8).then_some(size.into()),
            Type::Struct(id) => Some(self.structure(id)?.measure.head),
        }
    }

    /// Adds a definition, or gives `None` if it is malformed or redefines something.
    pub fn define(&mut self, definition: Definition) -> Option<()> {
        self.size += 1;
        match definition {
            Definition::Handle(kind, def) => {
                (is_identifier(&def.name) && !self.handles.contains_key(&kind)).then_some(())?;
                self.handles.insert(kind, def);
            }
            Definition::Enum(id, def) => {
                let named = is_identifier(&def.name) && def.values.iter().all(|row| is_identifier(&row.1));
                (named && matches!(def.size, 4 | 8) && !self.enums.contains_key(&id)).then_some(())?;
                self.enums.insert(id, def);
            }
            Definition::Struct(id, mut def) => {
                (is_identifier(&def.name) && !self.structs.contains_key(&id)).then_some(())?;
                def.measure = self.measure(&def.fields, &def.form)?;
                if let StructForm::Typed(s_type, name) = &def.form {
                    (is_identifier(name) && def.fields.first()?.form == Form::Chain).then_some(())?;
                    (!self.by_s_type.contains_key(s_type)).then_some(())?;
                    self.by_s_type.insert(*s_type, id);
                    let own = api::struct_by_s_type(*s_type).map(|id| STRUCTS[usize::from(id)].fields);
                    if !own.is_some_and(|own| self.encodes_alike(&def.fields, own)) {
                        self.foreign.push(def.name.clone());
                    }
                }
                self.structs.insert(id, def);
                self.order.push(id);
            }
            Definition::Command(id, mut def) => {
                (is_identifier(&def.name) && is_identifier(&def.canonical) && self.command(id).is_none())
                    .then_some(())?;
                def.returns.is_none_or(|ty| !matches!(ty, Type::Struct(_)) && self.head(ty).is_some()).then_some(())?;
                def.measure = self.measure(&def.parameters, &StructForm::Plain)?;
                def.native = Name::find(&def.name).filter(|name| {
                    let own = name.command();
                    own.role == def.role
                        && own.returns.map(Type::size) == def.returns.and_then(|ty| self.head(ty))
                        && self.encodes_alike(&def.parameters, own.parameters)
                });
                self.commands.resize_with(self.commands.len().max(usize::from(id) + 1), || None);
                self.commands[usize::from(id)] = Some(def);
            }
        }
        Some(())
    }

    fn measure(&self, fields: &[FieldDef], form: &StructForm) -> Option<Measure> {
        let mut total = Measure::default();
        for field in fields {
            let (head, inner) = (self.head(field.ty)?, self.inner(field.ty));
            let is_tagged = inner.is_some_and(|def| def.form == StructForm::Tagged);
            (is_identifier(&field.name) && is_tagged == (field.form == Form::Arm)).then_some(())?;
            let inner = inner.map(|def| def.measure).unwrap_or_default();
            let count = match field.form {
                Form::Value => 1,
                Form::Array(count @ 1..) => usize::from(count),
                Form::Array(0) => return None,
                _ => 0,
            };
            total.head =
                if *form == StructForm::Overlay { total.head.max(head * count) } else { total.head + head * count };
            total.values += 1 + (1 + inner.values) * count;
            total.tails += if count == 0 { 1 } else { inner.tails * count };
            total.has_outline |= field.is_outlined() || (count > 0 && inner.has_outline);
            (total.head <= limits::HEAD_BYTES && total.tails <= limits::HEAD_BYTES).then_some(())?;
        }
        // Each value must cost bytes, or a short packet could take for ever to read.
        let bytes = total.head + total.tails;
        (bytes > 0 && total.values <= 8 * bytes && (*form != StructForm::Overlay || total.tails == 0)).then_some(total)
    }

    fn inner(&self, ty: Type) -> Option<&StructDef> {
        if let Type::Struct(id) = ty { self.structure(id) } else { None }
    }

    /// Names do not count, nor do the types of plain values: promotion and new flag bits change those.
    fn encodes_alike(&self, theirs: &[FieldDef], ours: &[api::Field]) -> bool {
        theirs.len() == ours.len()
            && theirs.iter().zip(ours).all(|(their, our)| {
                (their.form, their.flow) == (form_of(our), our.flow)
                    && match (their.ty, our.ty) {
                        (Type::Struct(_), Type::Struct(id)) => self
                            .inner(their.ty)
                            .is_some_and(|def| self.encodes_alike(&def.fields, STRUCTS[usize::from(id)].fields)),
                        (Type::Scalar(_) | Type::Enum(_), Type::Scalar(_) | Type::Enum(_)) => {
                            self.head(their.ty) == Some(our.ty.size())
                        }
                        (their, our) => their == our,
                    }
            })
    }
}

/// Names in a schema are printed as they are, so they must be harmless.
fn is_identifier(name: &str) -> bool {
    (1..=200).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
