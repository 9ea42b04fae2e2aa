"""One exception class per status."""

import re
from collections.abc import Iterator

from cffi_cl._base.hints import hint
from codegen.model import ERROR_GROUP, Model
from codegen.naming import class_name

_OUT_OF_MEMORY = re.compile(r"ALLOCATION_FAILURE|OUT_OF_HOST_MEMORY|OUT_OF_RESOURCES")


def module(model: Model) -> Iterator[str]:
    yield '"""One exception class per OpenCL status."""\n'
    yield "from cffi_cl._base.errors import Error as _Error"
    classes: dict[object, str] = {}
    for status in model.groups[ERROR_GROUP].members:
        name = class_name(status.name)
        if status.value in classes:
            yield f"\n\n{name} = {classes[status.value]}"
        elif status.value:
            classes[status.value] = name
            bases = "_Error, MemoryError" if _OUT_OF_MEMORY.search(status.name) else "_Error"
            yield f"\n\nclass {name}({bases}):"
            meaning = hint(status.name, "")
            summary = f"`{status.name}`" + (f": {meaning}" if meaning else ", a status of OpenCL")
            yield f'    """{summary}."""\n'
            yield f"    code = {status.value}"
            yield f'    _STATUS_NAME = "{status.name}"'
    yield "\n\nBY_CODE: dict[int, type[_Error]] = {"
    yield from (f"    {code}: {name}," for code, name in classes.items())
    yield "}"
