"""Programs for the library's own commands, which lie below `Program` and need none of it."""

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, call, new
from cffi_cl._runtime.context import Context


class _OwnPrograms(dict[str, CData]):
    """A context's, by source."""


def own_program(context: Context, source: str) -> CData:
    if source not in (built := context._attached[_OwnPrograms]):
        text = new("char[]", source.encode())
        arguments = ("clCreateProgramWithSource", context._handle, 1, [text], NULL)
        program = context._state.create("Program", *arguments)
        call(context._api, "clBuildProgram", program, 0, NULL, b"", NULL, NULL)
        built.setdefault(source, program)
    return built[source]
