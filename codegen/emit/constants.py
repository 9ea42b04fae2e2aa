"""Every constant under its C name."""

import math
from collections.abc import Iterator

from codegen.model import Model, Value


def literal(value: Value) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return f"0x{value:X}" if isinstance(value, int) and value > 255 else repr(value)


def module(model: Model) -> Iterator[str]:
    yield '"""The constants of the OpenCL headers."""\n'
    yield "import sys as _sys\n"
    yield "_WIDE = _sys.maxsize > 2**32\n"
    for constant in model.constants:
        wide, narrow = literal(constant.value), literal(constant.value_32)
        yield f"{constant.name} = {wide if wide == narrow else f'{wide} if _WIDE else {narrow}'}"
