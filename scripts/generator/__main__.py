"""Writes the generated files, or with --check fails if one of them is out of date."""

import argparse
import sys
from pathlib import Path

from . import output, providers
from .model import Model
from .registry import GeneratorError, Registry

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    "format/src/api/generated/structs.rs": output.structs,
    "format/src/api/generated/commands.rs": output.commands,
    "format/src/api/generated/args.rs": output.arguments,
    "format/src/api/generated/values.rs": output.values,
    "replay/src/portability/generated/providers.rs": providers.table,
    "docs/generated/extensions.md": output.extension_page,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", type=Path, help="path of vk.xml")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    try:
        model = Model(Registry(options.registry))
        texts = {ROOT / name: "\n".join(write(model)) + "\n" for name, write in FILES.items()}
    except GeneratorError as error:
        print(f"generate: {error}", file=sys.stderr)
        return 1
    stale = [path for path, text in texts.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if options.check:
            print(f"generate: {path.relative_to(ROOT)} is out of date; run scripts/generate", file=sys.stderr)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(texts[path])
    return 1 if options.check and stale else 0


sys.exit(main())
