"""Writes one C header for the whole pinned registry, with Khronos's own generator, for the layout test."""

import re
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from vulkan_object.cgenerator import CGeneratorOptions, COutputGenerator
from vulkan_object.reg import Registry
from vulkan_object.vkconventions import VulkanConventions

# Stands in for the platforms' headers, as those declare their types on 64-bit systems.
PRELUDE = """
#include <stddef.h>
#include <stdint.h>
#define VK_ENABLE_BETA_EXTENSIONS
typedef unsigned long VisualID, Window, RROutput;
typedef uint32_t DWORD, xcb_visualid_t, xcb_window_t, zx_handle_t, GgpStreamDescriptor;
typedef uint64_t GgpFrameToken;
typedef void *HINSTANCE, *HWND, *HMONITOR, *HANDLE, *LPCWSTR;
typedef struct Opaque Display, SECURITY_ATTRIBUTES, xcb_connection_t, IDirectFB, IDirectFBSurface;
"""


def declarations(registry_name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = CGeneratorOptions(
            conventions=VulkanConventions(),
            directory=folder,
            filename="part.h",
            apiname="vulkan",
            defaultExtensions="vulkan",
            emitExtensions=".*",
            apientryp="*",
            protectFile=False,
            protectFeature=False,
        )
        registry = Registry(COutputGenerator(diagFile=None), options)
        registry.loadFile(str(files("vulkan_object") / registry_name))
        registry.apiGen()
        return re.sub(r"(?m)^\s*#include .*", "", Path(folder, "part.h").read_text())


Path(sys.argv[1]).write_text(PRELUDE + declarations("video.xml") + declarations("vk.xml"))
