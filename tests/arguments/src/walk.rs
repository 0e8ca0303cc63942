//! What the tables say about a pointer in a given call: whether it counts, and how long it is.

use vktape_format::api::{Facts, Guard, Kind, Len, Place, STRUCTS, Site, Trail};

/// A position in a call's arguments. Everything that it points at is valid.
#[derive(Clone, Copy)]
pub(crate) struct Position<'a> {
    pub command: u16,
    pub args: *const u8,
    pub facts: &'a Facts,
    /// The struct, or the arguments, whose fields are being walked.
    pub this: *const u8,
    pub trail: Option<&'a Trail<'a>>,
    /// Whether the outputs hold values yet.
    pub has_returned: bool,
}

impl<'a> Position<'a> {
    pub fn of_call(command: u16, args: *const u8, facts: &'a Facts) -> Self {
        Self { command, args, facts, this: args, trail: None, has_returned: false }
    }

    /// Runs `walk` inside the struct of this id at `at`.
    pub fn inside<T>(self, id: u16, at: *const u8, walk: impl FnOnce(Position) -> T) -> T {
        let step = match STRUCTS[usize::from(id)].kind {
            Kind::Typed(s_type, _) => Some(Trail { s_type, at, outer: self.trail }),
            _ => None,
        };
        walk(Position { this: at, trail: step.as_ref().or(self.trail), ..self })
    }

    pub fn read(self, place: Place) -> u64 {
        // SAFETY: places come from the rows of the struct at hand.
        unsafe { place.read(self.this) }
    }

    pub fn pointer(self, offset: u16) -> *mut u8 {
        self.read(Place { offset, size: 8 }) as *mut u8
    }

    fn site(self, index: usize) -> Site<'a> {
        Site { this: self.this, trail: self.trail, command: self.command, args: self.args, index, facts: self.facts }
    }

    pub fn allows(self, guard: Guard) -> bool {
        match guard {
            Guard::Always => true,
            Guard::Never => false,
            Guard::When(sibling, values) => values.contains(&(self.read(sibling) as i32)),
            // SAFETY: the rule comes from a row of the struct at hand.
            Guard::Rule(rule) => unsafe { rule(&self.site(0)) },
        }
    }

    /// The elements of a pointer, or of the one at `index` in a pointer to pointers. `None` for text and templates.
    pub fn length(self, len: Len, index: usize) -> Option<usize> {
        let length = match len {
            Len::One => 1,
            Len::Fixed(count) => count.into(),
            Len::Field(count) => self.read(count),
            Len::Words(bytes) => self.read(bytes) / 4,
            Len::Bits(samples) => self.read(samples).div_ceil(32).min(2),
            Len::Through(holder, _) if self.pointer(holder).is_null() => 0,
            Len::Through(holder, count) => Self { this: self.pointer(holder), ..self }.read(count),
            // SAFETY: the rule comes from a row of the struct at hand.
            Len::Rule(rule) => unsafe { rule(&self.site(index)) },
            Len::Text | Len::Template(_) => return None,
        };
        Some(length as usize)
    }
}
