"""Writes the table of what a device must have for each command, struct, enumerant and SPIR-V name."""

import re
from collections.abc import Iterator

from .model import Model, satisfiable
from .output import banner
from .registry import Registry

NEVER_PASSED = ("VK_STRUCTURE_TYPE_", "VK_ERROR_", "VK_OBJECT_TYPE_", "VK_DEBUG_REPORT_", "VK_FORMAT_FEATURE_")


def api_names(registry: Registry) -> dict[str, list[str]]:
    """Each name has the providers of its aliases too."""
    found = {
        name: [provider for alias in [name, *command.aliases] for provider in registry.providers[alias]]
        for name, command in registry.commands.items()
    }
    for name, providers in registry.providers.items():
        if name in registry.types and registry.canonical(name) in registry.records:
            found.setdefault(registry.canonical(name), []).extend(providers)
    for name, providers in registry.enumerant_providers.items():
        canonical = registry.canonical_constant(name)
        if canonical in registry.enumerant_providers and not canonical.startswith(NEVER_PASSED):
            found.setdefault(canonical, []).extend(providers)
    return found


def spirv_enabler(given: dict[str, str]) -> str:
    """Of the properties, only subgroup operations are followed. The others count as always there."""
    if "property" in given:
        return given["value"] if given["member"] == "subgroupSupportedOperations" else "VK_VERSION_1_0"
    return given.get("version") or given.get("extension") or given["feature"]


def window_extensions(registry: Registry) -> dict[str, str]:
    found = {"VK_KHR_surface": ""}
    while more := {
        name: ""
        for name, extension in registry.extensions.items()
        if name not in found and not satisfiable(extension.depends, found)
    }:
        found |= more
    return found


def table(model: Model) -> Iterator[str]:
    registry = model.registry
    of_instance = {name for name, extension in registry.extensions.items() if extension.of_instance}
    always = {"VK_VERSION_1_0", *of_instance, *window_extensions(registry)}
    spirv = {name: [spirv_enabler(given) for given in enablers] for name, enablers in registry.spirv_enablers.items()}
    yield banner(model)
    for title, names in [("API", api_names(registry)), ("SPIRV", spirv)]:
        yield f"pub static {title}: &[(&str, &[&str])] = &["
        for name, listed in sorted(names.items()):
            providers = sorted({re.sub(r"^VK_[A-Z]+_VERSION_", "VK_VERSION_", provider) for provider in listed})
            if always.isdisjoint(providers):
                quoted = ", ".join(f'"{provider}"' for provider in providers)
                yield f'    ("{name}", &[{quoted}]),'
        yield "];"
