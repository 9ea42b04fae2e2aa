"""The command behind `make regen`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from codegen import pin, report
from codegen.emit import emit
from codegen.grammar import read_grammar
from codegen.model import InputError
from codegen.reader import read_headers

OUTPUT = Path(__file__).parent.parent / "src" / "cffi_cl" / "_generated"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m codegen", description=__doc__)
    parser.add_argument("--headers", type=Path, help="a folder that holds CL/ (default: the pin)")
    parser.add_argument("--grammar", type=Path, help="a folder that holds the SPIR-V grammars")
    parser.add_argument("--output", type=Path, default=OUTPUT, help="the package to write")
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a change")
    options = parser.parse_args(arguments)

    old = {p.name: p.read_text(encoding="utf-8") for p in options.output.glob("*.*") if p.is_file()}
    try:
        if old and report.INVENTORY not in old:
            raise InputError(f"{options.output} holds files that the generator did not write")
        if options.headers is None:
            pin.verify()
        model = read_headers(options.headers or pin.INPUTS)
        grammars = options.grammar or (None if options.headers else pin.INPUTS / "spirv")
        grammar = read_grammar(grammars) if grammars else None
        # Other headers alone leave SPIR-V as it is.
        before = json.loads(old.get(report.INVENTORY, "{}"))
        inventory = ({} if grammar else _of_spirv(before)) | report.inventory(model, grammar)
        new = {**_of_spirv(old), **emit(model, grammar), report.INVENTORY: report.dump(inventory)}
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    changes = report.changes(before, inventory)
    print(*report.untyped_queries(model), *changes, sep="\n")
    stale = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    if stale and options.check:
        print(f"error: `make regen` would change {', '.join(stale)}", file=sys.stderr)
        return 1
    if stale:
        _replace_folder(options.output, new)
    return 0


def _of_spirv(items: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in items.items() if name.startswith("spirv")}


def _replace_folder(folder: Path, files: dict[str, str]) -> None:
    """Swap in a finished folder, so that a failure midway leaves the old one whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fresh = Path(scratch, "new")
        fresh.mkdir()
        for name, text in files.items():
            (fresh / name).write_text(text, encoding="utf-8", newline="\n")
        folder.rename(Path(scratch, "old"))
        fresh.rename(folder)


if __name__ == "__main__":
    sys.exit(main())
