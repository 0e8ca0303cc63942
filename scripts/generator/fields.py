"""Describes one member or parameter as a row of the tables, and refuses what nobody has classified."""

import re
from dataclasses import replace

from . import rules
from .model import CHAIN_BASES, Layout, Member, Model, inline_count
from .registry import GeneratorError


def slot(member: Member) -> str:
    return f"at({member.offset}, {member.size})"


def rows(model: Model, layout: Layout) -> list[str]:
    """The fields of a struct or command. sType has no row: the struct implies it."""
    members = [member for member in layout.members if member.declared.name != "sType"]
    members += [string_values(member) for member in members if member.key == "VkLayerSettingEXT.pValues"]
    return [row(model, layout, member) for member in members]


def string_values(values: Member) -> Member:
    """A layer setting's values are either numbers or strings, so that one member has a row for each."""
    attributes = values.declared.attributes | {"len": "valueCount,null-terminated"}
    declared = replace(values.declared, name="pValuesAsStrings", type="char", stars=2, attributes=attributes)
    return replace(values, key=f"{values.key}AsStrings", declared=declared)


def row(model: Model, layout: Layout, member: Member) -> str:
    declared = member.declared
    start = f'"{declared.name}", {member.offset}'
    if declared.name == "pNext":
        return f"chain({start})"
    if declared.type in CHAIN_BASES:
        return f"chain({start}).flow(Out)"
    if model.is_followed(member.key, declared):
        return pointer(model, layout, member, start)
    if declared.stars:
        return f"value({start}, Host(8))" + (".nullable()" if declared.optional else "")
    element, attributes = model.element(declared.type).expression, declared.attributes
    if "selector" in attributes:
        return f"arm({start}, {element}, {slot(layout.member(attributes['selector']))})"
    if "objecttype" in attributes:
        kind = layout.member(attributes["objecttype"])
        return f"any_handle({start}, {slot(kind)}, {str(kind.declared.type != 'VkObjectType').lower()})"
    if declared.dimensions and declared.type == "char":
        return f"text({start}, {inline_count(declared)})"
    if declared.dimensions and "len" in attributes:
        return f"counted({start}, {element}, {inline_count(declared)}, {slot(layout.member(attributes['len']))})"
    if declared.dimensions:
        return f"array({start}, {element}, {inline_count(declared)})"
    if member.key in rules.JUNK_HANDLES:
        return f"value({start}, {element}).junk()"
    if "noautovalidity" in attributes and declared.type in model.registry.handles:
        raise GeneratorError(f"{member.key}: say in rules.JUNK_HANDLES that this handle may hold junk")
    return f"value({start}, {element})"


def pointer(model: Model, layout: Layout, member: Member, start: str) -> str:
    declared, key = member.declared, member.key
    if key in rules.TEMPLATE_DATA:
        writes = model.element("VkWriteDescriptorSet").expression
        return f"pointer({start}, {writes}, Len::Template({slot(layout.member(rules.TEMPLATE_DATA[key]))}))"
    if declared.stars == 2 and not declared.const:
        return f"pointer({start}, Host(8), Len::One).flow(Out)"
    outer, inner = lengths(model, layout, member)
    text = f"pointer({start}, {model.element(declared.type).expression}, {outer})"
    text += f".each({inner})" if inner else ""
    text += f".stride({slot(layout.member(declared.attributes['stride']))})" if "stride" in declared.attributes else ""
    if key in rules.READ_AND_WRITTEN or any(m.declared.attributes.get("len") == declared.name for m in layout.members):
        text += ".flow(Both)"
    elif not declared.const and key not in rules.INPUTS:
        text += ".flow(Out)"
    guard = validity(model, layout, member)
    text += f".guard({guard})" if guard else ""
    if key in rules.NULLABLE or (declared.optional and not (guard and outer != "Len::One")):
        text += ".nullable()"
    return text


def lengths(model: Model, layout: Layout, member: Member) -> tuple[str, str | None]:
    """The length of a pointer and, for a pointer to pointers, that of each element."""
    declared = member.declared
    given = [part for part in declared.attributes.get("altlen", declared.attributes.get("len", "")).split(",") if part]
    parts: list[str | rules.Rule] = [*given]
    if member.key in rules.LENGTHS:
        parts[declared.stars - 1 :] = [rules.LENGTHS[member.key]]
    if not parts and declared.type not in ("void", "char"):
        parts = ["1"]
    if len(parts) != declared.stars:
        raise GeneratorError(f"{member.key}: no size; add it to rules.LENGTHS or rules.HOST_VALUES")
    found = [length(model, layout, member, part) for part in parts]
    return found[0], found[1] if len(found) > 1 else None


def length(model: Model, layout: Layout, member: Member, part: str | rules.Rule) -> str:
    if isinstance(part, rules.Rule):
        return f"Len::Rule(lengths::{part.function})"
    if part == "null-terminated":
        return "Len::Text"
    if part.isdigit():
        return "Len::One" if part == "1" else f"Len::Fixed({part})"
    if match := re.fullmatch(r"(\d+)\*(VK_\w+)", part):
        return f"Len::Fixed({int(match[1]) * model.registry.constant(match[2])})"
    if match := re.fullmatch(r"(\w+) / 4", part):
        return f"Len::Words({slot(layout.member(match[1]))})"
    if match := re.fullmatch(r"\((\w+) \+ 31\) / 32", part):
        return f"Len::Bits({slot(layout.member(match[1]))})"
    if match := re.fullmatch(r"(\w+)->(\w+)", part):
        holder = layout.member(match[1])
        inner = model.record_layout(model.records[holder.declared.type]).member(match[2])
        return f"Len::Through({holder.offset}, {slot(inner)})"
    if not re.fullmatch(r"\w+", part):
        raise GeneratorError(f"{member.key}: cannot read the length {part!r}")
    count = layout.member(part)
    if not count.declared.stars:
        return f"Len::Field({slot(count)})"
    if layout.members.index(count) > layout.members.index(member):
        raise GeneratorError(f"{member.key}: its count is decoded after it")
    return f"Len::Through({count.offset}, at(0, {model.element(count.declared.type).size}))"


def validity(model: Model, layout: Layout, member: Member) -> str | None:
    rule = rules.VALIDITY.get(member.key)
    if rule is None and "noautovalidity" in member.declared.attributes:
        raise GeneratorError(f"{member.key}: say in rules.VALIDITY when this pointer may be read")
    if isinstance(rule, rules.When):
        values = [model.registry.constant(value) for value in rule.values]
        return f"Guard::When({slot(layout.member(rule.member))}, &{values})"
    if isinstance(rule, rules.Rule):
        return f"Guard::Rule(ignored::{rule.function})"
    return "Guard::Never" if isinstance(rule, rules.Never) else None
