//! Makes up arguments for any command. They mean nothing, but their counts, selectors and handles are consistent.

use crate::walk::Position;
use ash::vk::{DescriptorType, ObjectType};
use std::cell::RefCell;
use std::collections::BTreeSet;
use vktape_format::api::{
    COMMANDS, ENUMS, Facts, Field, Flow, Guard, HANDLES, Kind, Len, ObjectKind, Place, Pointer, STRUCTS, Scalar, Shape,
    Type,
};

/// What stands in a pointer that must not be read.
const UNREADABLE: u64 = 0x28;
const LINKS_PER_STRUCT: usize = 6;

/// Commands in which a length is worked out from other numbers, so that all of those must be small.
const SIZED_BY_RULE: [&str; 3] = ["vkCopyMemoryToImage", "vkCopyImageToMemory", "vkGetDeviceFaultInfoEXT"];

/// The chainable structs that no call has had yet. They are chained wherever they fit, and others now and then.
pub struct Unseen(pub RefCell<BTreeSet<&'static str>>);

impl Default for Unseen {
    fn default() -> Self {
        Self(RefCell::new(STRUCTS.iter().filter(|info| !info.extends.is_empty()).map(|info| info.name).collect()))
    }
}

impl Unseen {
    fn has(&self, name: &str) -> bool {
        self.0.borrow().contains(name)
    }

    /// Strikes out the structs in a call's description, and says whether any was new.
    pub fn strike(&self, description: &serde_json::Value) -> bool {
        crate::describe::chained(description).into_iter().filter(|&name| self.0.borrow_mut().remove(name)).count() > 0
    }

    /// Calls `attempt`, which says whether it struck any out, until it has failed to this many times in a row.
    pub fn exhaust(patience: u64, mut attempt: impl FnMut() -> bool) {
        while (0..patience).any(|_| attempt()) {}
    }
}

/// What the arguments are made from.
pub trait Source {
    fn facts(&self) -> &Facts;

    /// A handle of this kind.
    fn object(&self, kind: ObjectKind) -> u64;

    fn unseen(&self) -> &Unseen;

    /// A value for a member or parameter, or for each of its elements, that cannot be left to chance.
    fn fixed(&self, _holder: &str, _field: &str) -> Option<u64> {
        None
    }
}

/// The argument struct of a call. It and all that it points at are leaked.
pub fn call(command: u16, seed: u64, source: &dyn Source) -> *mut u8 {
    let info = &COMMANDS[usize::from(command)];
    let maker =
        Maker { random: fastrand::Rng::with_seed(seed).into(), source, is_small: SIZED_BY_RULE.contains(&info.name) };
    let args = zeroed(info.size);
    maker.fields(Position::of_call(command, args, source.facts()), info.name, info.parameters);
    args
}

fn zeroed(bytes: usize) -> *mut u8 {
    vec![0u128; bytes / 16 + 1].leak().as_mut_ptr().cast()
}

fn write(base: *const u8, offset: u16, size: usize, value: u64) {
    // SAFETY: the walk writes only inside what it has allocated, at places that the tables give.
    unsafe { Place { offset, size: size as u8 }.write(base.cast_mut(), value) }
}

struct Maker<'a> {
    random: RefCell<fastrand::Rng>,
    source: &'a dyn Source,
    is_small: bool,
}

impl Maker<'_> {
    fn between(&self, least: u64, most: u64) -> u64 {
        self.random.borrow_mut().u64(least..=most)
    }

    fn one_of<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() as u64 - 1) as usize]
    }

    /// Plain values first, then the siblings that others depend on, and then those others.
    fn fields(&self, at: Position, holder: &str, rows: &[Field]) {
        let is_plain = |row: &&Field| matches!(row.shape, Shape::Value | Shape::Array(_));
        rows.iter().filter(is_plain).for_each(|row| self.field(at, holder, row));
        rows.iter().for_each(|row| self.siblings(at, row));
        for row in rows.iter().filter(is_plain) {
            if let Some(value) =
                self.source.fixed(holder, row.name).or_else(|| self.template_entry(at, holder, row.name))
            {
                write(at.this, row.offset, row.ty.size(), value);
            }
        }
        rows.iter().filter(|row| !is_plain(row)).for_each(|row| self.field(at, holder, row));
    }

    /// Entries must not overlap, which their own addresses see to.
    fn template_entry(&self, at: Position, holder: &str, field: &str) -> Option<u64> {
        match (holder == "VkDescriptorUpdateTemplateEntry").then_some(field)? {
            "descriptorCount" => Some(self.between(1, 3)),
            "descriptorType" => Some(self.one_of(&[0, 1, 2, 4, 7, 1_000_138_000, 1_000_150_000])),
            "offset" => Some(at.this as u64 / 32 % 4 * 256 + 8 * self.between(0, 8)),
            "stride" => Some(8 * self.between(3, 6)),
            _ => None,
        }
    }

    fn siblings(&self, at: Position, row: &Field) {
        let set = |place: Place, value| write(at.this, place.offset, place.size.into(), value);
        match (row.shape, row.ty) {
            (Shape::Counted(_, count), _) => set(count, self.between(1, 2)),
            (Shape::Arm(selector), Type::Struct(id)) => {
                let Kind::Tagged(arms) = STRUCTS[usize::from(id)].kind else { unreachable!("it has a selector") };
                set(selector, self.one_of(&arms.concat()) as u64);
            }
            (Shape::AnyHandle(selector, is_report_kind), _) => {
                let kind = self.one_of(&[ObjectType::BUFFER, ObjectType::SAMPLER, ObjectType::COMMAND_POOL]).as_raw();
                let info = HANDLES.iter().find(|info| info.kind == kind).expect("a core type");
                set(selector, if is_report_kind { info.report_kind } else { kind } as u64);
                write(at.this, row.offset, 8, self.source.object(kind));
            }
            (Shape::Pointer(how), _) => {
                match how.len {
                    Len::Field(count) => set(count, self.between(1, 3)),
                    Len::Words(bytes) => set(bytes, 4 * self.between(1, 100)),
                    _ => {}
                }
                how.stride.inspect(|&stride| set(stride, row.ty.size() as u64 + 4 * self.between(0, 3)));
                if let (Guard::When(sibling, values), 0) = (how.guard, self.between(0, 1)) {
                    set(sibling, self.one_of(values) as u64);
                }
            }
            _ => {}
        }
    }

    fn field(&self, at: Position, holder: &str, row: &Field) {
        let place = at.this.wrapping_add(row.offset.into());
        match (row.shape, row.ty) {
            // The loader would call an allocator.
            (Shape::Value, _) if row.name == "pAllocator" => {}
            (Shape::Value, _) => self.value(at, row.ty, place),
            (Shape::Array(count), _) => self.list(at, row.ty, place, count.into(), row.ty.size()),
            (Shape::Counted(_, count), _) => self.list(at, row.ty, place, at.read(count) as usize, row.ty.size()),
            (Shape::Text(_), _) => self.text(place),
            (Shape::Arm(selector), Type::Struct(id)) => {
                let union = &STRUCTS[usize::from(id)];
                let Kind::Tagged(arms) = union.kind else { unreachable!("it has a selector") };
                if let Some(arm) = arms.iter().position(|values| values.contains(&(at.read(selector) as i32))) {
                    at.inside(id, place, |at| self.fields(at, union.name, &union.fields[arm..=arm]));
                }
            }
            (Shape::Pointer(how), _) => self.pointer(at, row, how, self.source.fixed(holder, row.name)),
            // A parameter that is a chain takes a struct of some kind.
            (Shape::Chain, _) if at.this == at.args => {
                let id = STRUCTS.iter().position(|info| info.name == "VkPipelinePropertiesIdentifierEXT");
                write(at.this, row.offset, 8, self.new_struct(at, id.expect("it is in the tables") as u16) as u64);
            }
            _ => {}
        }
    }

    fn new_struct(&self, at: Position, id: u16) -> *mut u8 {
        let made = zeroed(STRUCTS[usize::from(id)].size);
        self.value(at, Type::Struct(id), made);
        made
    }

    fn value(&self, at: Position, ty: Type, place: *const u8) {
        let bits = match ty {
            Type::Struct(id) => return self.structure(at, id, place),
            Type::Handle(kind) => self.source.object(kind),
            Type::Host(4) => u32::MAX.into(),
            Type::Host(_) => zeroed(4096) as u64,
            Type::Scalar(Scalar::Bool) => self.between(0, 1),
            Type::Scalar(_) if self.is_small => self.between(1, 3),
            Type::Scalar(_) => self.between(0, u64::MAX),
            Type::Enum(id) => match &ENUMS[usize::from(id)] {
                info if info.values.is_empty() => 0,
                info if info.flags && !self.is_small => self.one_of(info.values).0 | self.one_of(info.values).0,
                info => self.one_of(info.values).0,
            },
        };
        write(place, 0, ty.size(), bits);
    }

    fn structure(&self, at: Position, id: u16, place: *const u8) {
        let info = &STRUCTS[usize::from(id)];
        if let Kind::Overlay = info.kind {
            return self.list(at, Type::Scalar(Scalar::Byte), place, info.size, 1);
        }
        at.inside(id, place, |at| {
            let Kind::Typed(s_type, _) = info.kind else { return self.fields(at, info.name, info.fields) };
            write(place, 0, 4, s_type as u64);
            self.fields(at, info.name, info.fields);
            let is_enclosing = |link: u16| {
                let mut trail = std::iter::successors(at.trail, |step| step.outer);
                matches!(STRUCTS[usize::from(link)].kind, Kind::Typed(own, _) if trail.any(|step| step.s_type == own))
            };
            let fits = |&link: &u16| STRUCTS[usize::from(link)].extends.contains(&id) && !is_enclosing(link);
            let mut last = place;
            let mut links: Vec<_> = (0..STRUCTS.len() as u16).filter(fits).collect();
            self.random.borrow_mut().shuffle(&mut links);
            let wanted = |&link: &u16| {
                self.source.unseen().has(STRUCTS[usize::from(link)].name)
                    || self.between(0, links.len() as u64 + 1) == 0
            };
            for link in links.iter().copied().filter(wanted).take(LINKS_PER_STRUCT) {
                write(last, 8, 8, self.new_struct(at, link) as u64);
                // The new struct may have come with a chain of its own.
                while let next @ 1.. = (Position { this: last, ..at }).pointer(8) as usize {
                    last = next as *const u8;
                }
            }
        });
    }

    fn list(&self, at: Position, ty: Type, first: *const u8, count: usize, stride: usize) {
        (0..count).for_each(|index| self.value(at, ty, first.wrapping_add(index * stride)));
    }

    fn text(&self, place: *const u8) {
        (0..self.between(0, 12) as u16).for_each(|index| write(place, index, 1, self.between(0x41, 0x7e)));
    }

    fn pointer(&self, at: Position, row: &Field, how: Pointer, fixed: Option<u64>) {
        if matches!(how.guard, Guard::When(..) | Guard::Never) && !at.allows(how.guard) {
            // Two rows may share a member.
            if at.pointer(row.offset).is_null() {
                write(at.this, row.offset, 8, UNREADABLE);
            }
            return;
        }
        if row.nullable && row.flow == Flow::In && self.between(0, 7) == 0 {
            return;
        }
        if let Len::Through(holder, count) = how.len {
            let holder = Position { this: at.pointer(holder), ..at };
            if !holder.this.is_null() && holder.read(count) > 3 {
                write(holder.this, count.offset, count.size.into(), self.between(1, 3));
            }
        }
        let elements = |len, index, stride| {
            let count = at.length(len, index);
            let first = zeroed(count.map_or(2048, |count| count * stride));
            match (len, count, row.ty) {
                (Len::Template(template), ..) => self.template_data(at.read(template), first),
                (_, None, _) => self.text(first),
                (_, _, Type::Handle(_)) if row.flow == Flow::Out => {}
                (_, Some(count), _) => match fixed {
                    Some(value) => (0..count).for_each(|nth| write(first, (nth * stride) as u16, stride, value)),
                    None => self.list(at, row.ty, first, count, stride),
                },
            }
            first as u64
        };
        let target = match how.each {
            None => elements(how.len, 0, how.stride.map_or(row.ty.size(), |stride| at.read(stride) as usize)),
            Some(each) => {
                let pointers =
                    (0..at.length(how.len, 0).unwrap_or(0)).map(|index| elements(each, index, row.ty.size()));
                pointers.collect::<Vec<_>>().leak().as_ptr() as u64
            }
        };
        write(at.this, row.offset, 8, target);
    }

    fn template_data(&self, template: u64, data: *mut u8) {
        let object = |kind: ObjectType| self.source.object(kind.as_raw());
        for entry in self.source.facts().template(template).unwrap_or_default().iter() {
            for index in 0..entry.descriptor_count as usize {
                let words = match entry.descriptor_type {
                    DescriptorType::UNIFORM_TEXEL_BUFFER => vec![object(ObjectType::BUFFER_VIEW)],
                    DescriptorType::ACCELERATION_STRUCTURE_KHR => vec![object(ObjectType::ACCELERATION_STRUCTURE_KHR)],
                    DescriptorType::INLINE_UNIFORM_BLOCK => vec![self.between(0, u64::MAX)],
                    DescriptorType::STORAGE_BUFFER => {
                        vec![object(ObjectType::BUFFER), self.between(0, !0), self.between(0, !0)]
                    }
                    _ => vec![object(ObjectType::SAMPLER), object(ObjectType::IMAGE_VIEW), self.between(0, 8)],
                };
                let first = data.wrapping_add(entry.offset + index * entry.stride);
                (0..).step_by(8).zip(words).for_each(|(offset, word)| write(first, offset, 8, word));
            }
        }
    }
}
