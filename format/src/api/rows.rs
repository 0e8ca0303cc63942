//! The vocabulary in which the generated tables are written.

pub use super::Flow::{Both, Out};
pub use super::Scalar::*;
pub use super::Type::*;
pub use super::{CommandInfo, EnumInfo, FormatInfo, Guard, HandleInfo, Kind, Len, Role, StructInfo};
pub(super) use super::{ignored, lengths};

use super::{Field, Flow, Place, Pointer, Shape, Type};

pub const fn at(offset: u16, size: u8) -> Place {
    Place { offset, size }
}

const fn field(name: &'static str, offset: u16, ty: Type, shape: Shape) -> Field {
    Field { name, offset, ty, shape, flow: Flow::In, nullable: false, junk: false }
}

pub const fn value(name: &'static str, offset: u16, ty: Type) -> Field {
    field(name, offset, ty, Shape::Value)
}

pub const fn array(name: &'static str, offset: u16, ty: Type, count: u16) -> Field {
    field(name, offset, ty, Shape::Array(count))
}

pub const fn text(name: &'static str, offset: u16, capacity: u16) -> Field {
    field(name, offset, Scalar(Byte), Shape::Text(capacity))
}

pub const fn counted(name: &'static str, offset: u16, ty: Type, capacity: u16, count: Place) -> Field {
    field(name, offset, ty, Shape::Counted(capacity, count))
}

pub const fn arm(name: &'static str, offset: u16, ty: Type, selector: Place) -> Field {
    field(name, offset, ty, Shape::Arm(selector))
}

pub const fn any_handle(name: &'static str, offset: u16, kind: Place, report: bool) -> Field {
    field(name, offset, Scalar(U64), Shape::AnyHandle(kind, report))
}

pub const fn chain(name: &'static str, offset: u16) -> Field {
    field(name, offset, Scalar(Byte), Shape::Chain)
}

pub const fn pointer(name: &'static str, offset: u16, ty: Type, len: Len) -> Field {
    field(name, offset, ty, Shape::Pointer(Pointer { len, each: None, stride: None, guard: Guard::Always }))
}

impl Field {
    pub(super) const fn flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    pub(super) const fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    pub(super) const fn junk(self) -> Self {
        Self { junk: true, ..self }
    }

    pub(super) const fn each(mut self, len: Len) -> Self {
        self.pointer().each = Some(len);
        self
    }

    pub(super) const fn stride(mut self, stride: Place) -> Self {
        self.pointer().stride = Some(stride);
        self
    }

    pub(super) const fn guard(mut self, guard: Guard) -> Self {
        self.pointer().guard = guard;
        self
    }

    const fn pointer(&mut self) -> &mut Pointer {
        match &mut self.shape {
            Shape::Pointer(pointer) => pointer,
            _ => panic!("only a pointer has this property"),
        }
    }
}
