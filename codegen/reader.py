"""Headers in, one model out."""

from pathlib import Path

from codegen.constants import collect_groups, read_constants
from codegen.declarations import read_declarations
from codegen.model import Model
from codegen.outline import Outline
from codegen.preprocess import preprocess
from codegen.queries import read_queries


def read_headers(folder: Path) -> Model:
    """Read the headers in `folder/CL`. Raises `InputError`, with file and line."""
    wide, narrow = preprocess(folder.resolve(), 64), preprocess(folder.resolve(), 32)
    outline = Outline()
    declarations = read_declarations(wide.text, outline)
    constants = read_constants(wide.macros, narrow.macros, declarations, outline)
    groups = collect_groups(constants, declarations)
    return Model(declarations, constants, groups, read_queries(declarations, groups))
