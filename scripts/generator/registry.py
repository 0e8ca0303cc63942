"""Reads vk.xml: what the `vulkan` API declares, with no decisions of vktape's own."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


class GeneratorError(Exception):
    """The registry holds something that the tables cannot describe yet."""


@dataclass(frozen=True)
class Declaration:
    """A struct member or a command parameter."""

    name: str
    type: str
    const: bool
    stars: int
    dimensions: tuple[int, ...]
    bits: int
    attributes: dict[str, str]

    @property
    def optional(self) -> bool:
        return self.attributes.get("optional", "").startswith("true")


@dataclass
class Record:
    """A struct or a union."""

    name: str
    union: bool
    members: list[Declaration]
    extends: list[str]


@dataclass
class Enumeration:
    name: str
    flags: bool
    size: int
    values: dict[str, int] = field(default_factory=dict)


@dataclass
class Handle:
    name: str
    dispatchable: bool
    parent: str | None
    object_type: int
    object_type_name: str


@dataclass
class Command:
    name: str
    returns: str
    parameters: list[Declaration]
    aliases: list[str] = field(default_factory=list)


@dataclass
class Extension:
    name: str
    depends: str
    platform: str | None
    of_instance: bool


@dataclass
class Format:
    value: int
    block_size: int
    block_extent: tuple[int, ...]
    planes: list[int]


def is_vulkan(element: Element, attribute: str = "api") -> bool:
    return "vulkan" in element.get(attribute, "vulkan").split(",")


def name_of(element: Element) -> str:
    return element.get("name") or element.findtext("name") or element.findtext("proto/name") or ""


class Registry:
    def __init__(self, path: Path) -> None:
        root = ElementTree.parse(path).getroot()
        self.types = {name_of(t): t for t in root.findall("types/type") if is_vulkan(t)}
        self.header_version = int((self.types["VK_HEADER_VERSION"].findall("name")[0].tail or "").strip())
        self.constants: dict[str, int] = {}
        self.enumerations: dict[str, Enumeration] = {}
        self.providers: dict[str, list[str]] = {}
        self.enumerant_providers: dict[str, list[str]] = {}
        self.spirv_enablers = {
            name_of(item): [enabler.attrib for enabler in item.findall("enable")]
            for item in root.findall("spirvextensions/*") + root.findall("spirvcapabilities/*")
        }
        self.extensions: dict[str, Extension] = {}
        self._aliased_constants: dict[str, str] = {}
        self._read_enumerations(root)
        self._read_requirements(root)
        self.handles = self._read_handles()
        self.records = self._read_records()
        self.commands = self._read_commands(root)
        self.formats = self._read_formats(root)

    def canonical(self, type_name: str) -> str:
        alias = self.types[type_name].get("alias")
        return self.canonical(alias) if alias else type_name

    def category(self, type_name: str) -> str | None:
        return self.types[type_name].get("category")

    def has_constant(self, name: str) -> bool:
        return name in self.constants or name in self._aliased_constants

    def canonical_constant(self, name: str) -> str:
        alias = self._aliased_constants.get(name)
        return self.canonical_constant(alias) if alias else name

    def constant(self, name: str) -> int:
        return self.constants[self.canonical_constant(name)]

    def enumeration(self, type_name: str) -> Enumeration:
        """The names of an enum or of a bitmask's bits; a bitmask may have none yet."""
        declared = self.types[type_name]
        if declared.get("category") == "enum":
            return self.enumerations[type_name]
        bits = declared.get("requires") or declared.get("bitvalues")
        if bits:
            return self.enumerations[self.canonical(bits)]
        wide = declared.findtext("type") == "VkFlags64"
        return Enumeration("VkFlags64" if wide else "VkFlags", True, 8 if wide else 4)

    def _read_enumerations(self, root: Element) -> None:
        for group in root.findall("enums"):
            name, kind = name_of(group), group.get("type")
            if kind in ("enum", "bitmask"):
                self.enumerations[name] = Enumeration(name, kind == "bitmask", int(group.get("bitwidth", "32")) // 8)
            for item in group.findall("enum"):
                self._add_constant(item, name, 0)

    def _add_constant(self, item: Element, group: str | None, extension_number: int) -> None:
        name, given = name_of(item), item.attrib
        if not is_vulkan(item):
            return
        if "alias" in given:
            self._aliased_constants[name] = given["alias"]
            return
        if "bitpos" in given:
            value = 1 << int(given["bitpos"])
        elif "offset" in given:
            value = 1_000_000_000 + (int(given.get("extnumber", extension_number)) - 1) * 1000 + int(given["offset"])
            value = -value if given.get("dir") == "-" else value
        elif re.fullmatch(r"-?\d+|0x[0-9a-fA-F]+", given.get("value", "")):
            value = int(given["value"], 0)
        else:
            return
        self.constants[name] = value
        if group in self.enumerations:
            self.enumerations[group].values[name] = value

    def _read_requirements(self, root: Element) -> None:
        for provider in root.findall("feature") + root.findall("extensions/extension"):
            if not is_vulkan(provider) or not is_vulkan(provider, "supported"):
                continue
            name, number = name_of(provider), 0
            if provider.tag == "extension":
                number = int(provider.attrib["number"])
                of_instance = provider.get("type") == "instance"
                self.extensions[name] = Extension(
                    name, provider.get("depends", ""), provider.get("platform"), of_instance
                )
            for item in (item for block in provider.findall("require") if is_vulkan(block) for item in block):
                if item.tag == "enum":
                    self._add_constant(item, item.get("extends"), number)
                    if "extends" in item.attrib and is_vulkan(item):
                        self.enumerant_providers.setdefault(name_of(item), []).append(name)
                elif item.tag in ("type", "command"):
                    self.providers.setdefault(name_of(item), []).append(name)

    def _declaration(self, element: Element) -> Declaration:
        text = (element.text or "") + "".join(
            ("" if child.tag == "comment" else child.text or "") + (child.tail or "") for child in element
        )
        sizes = re.findall(r"\[(\w+)\]", text)
        bits = re.search(r":\s*(\d+)", text)
        return Declaration(
            name=element.findtext("name", ""),
            type=self.canonical(element.findtext("type", "")),
            const=text.strip().startswith("const"),
            stars=text.count("*"),
            dimensions=tuple(int(size) if size.isdigit() else self.constant(size) for size in sizes),
            bits=int(bits[1]) if bits else 0,
            attributes=dict(element.attrib),
        )

    def _declarations(self, owner: Element, tag: str) -> list[Declaration]:
        return [self._declaration(child) for child in owner.findall(tag) if is_vulkan(child)]

    def _required(self, *categories: str) -> dict[str, Element]:
        names = {self.canonical(name) for name in self.providers if name in self.types}
        return {name: self.types[name] for name in sorted(names) if self.category(name) in categories}

    def _read_handles(self) -> dict[str, Handle]:
        return {
            name: Handle(
                name,
                t.findtext("type") == "VK_DEFINE_HANDLE",
                t.get("parent"),
                self.constant(t.attrib["objtypeenum"]),
                t.attrib["objtypeenum"],
            )
            for name, t in self._required("handle").items()
        }

    def _read_records(self) -> dict[str, Record]:
        return {
            name: Record(
                name,
                t.get("category") == "union",
                self._declarations(t, "member"),
                [self.canonical(base) for base in t.get("structextends", "").split(",") if base in self.types],
            )
            for name, t in self._required("struct", "union").items()
        }

    def _read_commands(self, root: Element) -> dict[str, Command]:
        declared = [c for c in root.findall("commands/command") if is_vulkan(c) and name_of(c) in self.providers]
        commands = {
            name_of(c): Command(name_of(c), c.findtext("proto/type", ""), self._declarations(c, "param"))
            for c in sorted(declared, key=name_of)
            if "alias" not in c.attrib
        }
        for alias in declared:
            if "alias" in alias.attrib:
                commands[alias.attrib["alias"]].aliases.append(name_of(alias))
        return commands

    def _read_formats(self, root: Element) -> list[Format]:
        formats = [
            Format(
                self.constant(name_of(f)),
                int(f.attrib["blockSize"]),
                tuple(int(side) for side in f.get("blockExtent", "1,1,1").split(",")),
                [self.constant(plane.attrib["compatible"]) for plane in f.findall("plane")],
            )
            for f in root.findall("formats/format")
            if name_of(f) in self.constants
        ]
        return sorted(formats, key=lambda f: f.value)
