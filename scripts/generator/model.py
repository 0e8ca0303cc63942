"""Joins the registry with the rules: the layout and the meaning of every field, as Rust table expressions."""

import re
from dataclasses import dataclass, replace

from . import rules
from .registry import Command, Declaration, Enumeration, GeneratorError, Record, Registry

# C type: the table's scalar, its size, and the Rust type that passes it.
SCALARS = {
    "void": ("Byte", 1, "u8"),
    "char": ("Byte", 1, "u8"),
    "uint8_t": ("Byte", 1, "u8"),
    "uint16_t": ("U16", 2, "u16"),
    "uint32_t": ("U32", 4, "u32"),
    "VkSampleMask": ("U32", 4, "u32"),
    "VkBool32": ("Bool", 4, "u32"),
    "int32_t": ("I32", 4, "i32"),
    "uint64_t": ("U64", 8, "u64"),
    "size_t": ("U64", 8, "u64"),
    "VkDeviceSize": ("U64", 8, "u64"),
    "VkDeviceAddress": ("Address", 8, "u64"),
    "int64_t": ("I64", 8, "i64"),
    "float": ("F32", 4, "f32"),
    "double": ("F64", 8, "f64"),
}
# Window-system values and file descriptors that are passed by value. The rest of them are pointer-sized.
NARROW_HOST_TYPES = {"int", "DWORD", "zx_handle_t", "xcb_window_t", "xcb_visualid_t", "GgpStreamDescriptor"}
CHAIN_BASES = {"VkBaseInStructure", "VkBaseOutStructure"}


@dataclass(frozen=True)
class Element:
    """A type as the tables name it."""

    expression: str
    size: int
    align: int
    rust: str = ""


@dataclass(frozen=True)
class Member:
    """A declaration at its place in a struct or in a command's arguments."""

    key: str
    declared: Declaration
    offset: int
    size: int


@dataclass
class Layout:
    members: list[Member]
    size: int
    align: int

    def member(self, name: str) -> Member:
        for member in self.members:
            if member.declared.name == name:
                return member
        raise GeneratorError(f"{self.members[0].key}: no sibling named {name}")


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def merge_bitfields(members: list[Declaration]) -> list[Declaration]:
    """Bitfields become the 32-bit words that store them, named for all their parts."""
    merged: list[Declaration] = []
    used = 0
    for member in members:
        if member.bits and used:
            merged[-1] = replace(merged[-1], name=f"{merged[-1].name}_{member.name}")
        else:
            merged.append(replace(member, type="uint32_t") if member.bits else member)
        used = (used + member.bits) % 32
    return merged


class Model:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.records = {name: r for name, r in registry.records.items() if name not in CHAIN_BASES}
        self.record_ids = {name: index for index, name in enumerate(self.records)}
        self.enumerations: dict[str, Enumeration] = {}
        self.hidden = self._hidden_extensions()
        self._layouts: dict[str, Layout] = {}

    def _hidden_extensions(self) -> dict[str, str]:
        hidden = dict(rules.HIDDEN)
        while more := {
            name: f"needs {next(n for n in re.findall(r'VK_[A-Za-z0-9_]+', extension.depends) if n in hidden)}"
            for name, extension in self.registry.extensions.items()
            if name not in hidden and not satisfiable(extension.depends, hidden)
        }:
            hidden |= more
        return hidden

    def is_hidden(self, name: str) -> bool:
        return all(provider in self.hidden for provider in self.registry.providers[name])

    def is_foreign(self, type_name: str) -> bool:
        """Whether the type belongs to a window system, an operating system or the program."""
        if type_name in SCALARS:
            return False
        category = self.registry.category(type_name)
        return category in (None, "basetype", "funcpointer") or type_name == "VkAllocationCallbacks"

    def element(self, type_name: str) -> Element:
        if type_name in SCALARS:
            scalar, size, rust = SCALARS[type_name]
            return Element(f"Scalar({scalar})", size, size, rust)
        if type_name.startswith("StdVideo"):
            return self.element("int32_t")
        if self.is_foreign(type_name):
            size = 4 if type_name in NARROW_HOST_TYPES else 8
            return Element(f"Host({size})", size, size, f"u{size * 8}")
        if type_name in self.registry.handles:
            return Element(f"Handle({self.registry.handles[type_name].object_type})", 8, 8, "u64")
        if type_name in self.records:
            layout = self.record_layout(self.records[type_name])
            return Element(f"Struct({self.record_ids[type_name]})", layout.size, layout.align)
        names = self.registry.enumeration(type_name)
        self.enumerations.setdefault(names.name, names)
        rust = f"u{names.size * 8}" if names.flags else "i32"
        return Element(f"Enum({list(self.enumerations).index(names.name)})", names.size, names.size, rust)

    def record_layout(self, record: Record) -> Layout:
        if record.name not in self._layouts:
            members: list[Member] = []
            end, align = 0, 1
            for declared in merge_bitfields(record.members):
                size, own_align = (8, 8) if declared.stars else self._inline_size(declared)
                offset = 0 if record.union else round_up(end, own_align)
                members.append(Member(f"{record.name}.{declared.name}", declared, offset, size))
                end, align = max(end, offset + size), max(align, own_align)
            self._layouts[record.name] = Layout(members, round_up(end, align), align)
        return self._layouts[record.name]

    def _inline_size(self, declared: Declaration) -> tuple[int, int]:
        element = self.element(declared.type)
        return element.size * inline_count(declared), element.align

    def command_layout(self, command: Command) -> Layout:
        """Arguments are packed with the plain ones first, so that those are one run of bytes."""
        decayed = [decay(parameter) for parameter in command.parameters]
        placed: dict[str, Member] = {}
        end = 0

        def is_tail(declared: Declaration) -> bool:
            return "objecttype" in declared.attributes or self.is_followed(f"{command.name}.{declared.name}", declared)

        for declared in sorted(decayed, key=is_tail):
            size = 8 if declared.stars else self.element(declared.type).size
            placed[declared.name] = Member(f"{command.name}.{declared.name}", declared, end, size)
            end += size
        return Layout([placed[declared.name] for declared in decayed], end, 8)

    def is_followed(self, key: str, declared: Declaration) -> bool:
        """Whether this is a pointer whose target is stored, rather than a plain or host value."""
        if not declared.stars or key in rules.HOST_VALUES:
            return False
        if not self.is_foreign(declared.type):
            return True
        returns_a_host_value = declared.stars == 2 or declared.type in ("int", "HANDLE", "zx_handle_t")
        return returns_a_host_value or declared.type == "VkRemoteAddressNV"

    def role(self, command: Command) -> str:
        """How the command changes the set of live objects."""
        handles = self.registry.handles
        inputs = [p.type for p in command.parameters if p.type in handles and (p.const or not p.stars)]
        outputs = [p.type for p in command.parameters if p.stars and not p.const and self._holds_handles(p.type)]
        if command.name.startswith(("vkDestroy", "vkFree")) or command.name in rules.DESTROYERS:
            return f"Role::Destroy({handles[inputs[-1]].object_type})"
        if command.name in rules.POOL_RESETS:
            return f"Role::Empty({handles[inputs[-1]].object_type})"
        if not outputs:
            return "Role::Plain"
        if command.name.startswith(("vkCreate", "vkAllocate")) or command.name in rules.CREATORS:
            parent = handles[outputs[0]].parent if outputs[0] in handles else "VkDevice"
            return f"Role::Create({handles[parent].object_type if parent else 0})"
        return f"Role::Fetch({handles[inputs[-1]].object_type})"

    def _holds_handles(self, type_name: str) -> bool:
        record = self.records.get(type_name)
        return type_name in self.registry.handles or bool(
            record and any(self._holds_handles(member.type) for member in record.members)
        )


def inline_count(declared: Declaration) -> int:
    count = 1
    for dimension in declared.dimensions:
        count *= dimension
    return count


def decay(parameter: Declaration) -> Declaration:
    """An array parameter is a pointer to that many elements."""
    if not parameter.dimensions:
        return parameter
    length = {"len": str(inline_count(parameter))}
    return replace(parameter, stars=1, dimensions=(), attributes=parameter.attributes | length)


def satisfiable(depends: str, missing: dict[str, str]) -> bool:
    """Evaluates a `depends` expression (`+` is and, `,` is or, left to right) with the given extensions absent."""
    stack: list[tuple[bool, str]] = []
    value, operator = True, "+"
    for token in re.findall(r"[(),+]|[^(),+]+", depends):
        if token in ",+":
            operator = token
        elif token == "(":
            stack.append((value, operator))
            value, operator = True, "+"
        else:
            operand = value if token == ")" else token not in missing
            if token == ")":
                value, operator = stack.pop()
            value = (value and operand) if operator == "+" else (value or operand)
    return value
