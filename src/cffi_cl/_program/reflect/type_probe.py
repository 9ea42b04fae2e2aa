"""Asks the device's compiler what typedefs and structs are, which drivers report by name only.

A kernel is appended to the user's source and run. It reports each type's size, alignment and
identity, and its bytes after every scalar in it was initialised to 1, and to -1: those show where
the fields lie, with no need to know their names.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cffi_cl._driver import calls
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import LANES, SCALARS
from cffi_cl._program.build.c_text import has_union
from cffi_cl._program.signature import CType
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import BuildError

if TYPE_CHECKING:
    from cffi_cl._program.reflect.parameters import Unit

_SCALARS_SHOWN = 512
_BYTES_SHOWN = 4096
_REPORT = [("about", "u8", 3), ("ones", "u1", _BYTES_SHOWN), ("minus_ones", "u1", _BYTES_SHOWN)]
_NEEDS = {
    "double": "defined(cl_khr_fp64) || defined(__opencl_c_fp64)",
    "half": "defined(cl_khr_fp16)",
}


class Question(NamedTuple):
    name: str
    is_pointer: bool
    """Whether the name is itself a pointer's typedef."""


def ask_compiler(
    context: Context, unit: Unit, questions: list[Question]
) -> dict[Question | None, CType | str]:
    """Each type that could be found out: a `CType`, or the name of an opaque one."""
    # Initialising a union shows only its first member, which would rule the others out.
    with_fields = not has_union(unit.source.code)
    try:
        return _run(context, unit, questions, with_fields)
    except BuildError:
        pass
    # An incomplete type, or a struct with a pointer in it, must not spoil the others.
    if len(questions) > 1:
        return {k: v for q in questions for k, v in ask_compiler(context, unit, [q]).items()}
    try:
        return _run(context, unit, questions, with_fields=False)
    except BuildError:
        return {}


def _candidates() -> list[tuple[str, str, CType | str]]:
    """Each type to compare with: its name, when it exists, and the answer."""
    found: list[tuple[str, str, CType | str]] = [
        ("signed char", "1", CType.built_in("char")),
        ("bool", "1", CType.built_in("uchar")),
        ("sampler_t", "1", "sampler_t"),
    ]
    for scalar in SCALARS:
        for lanes in (1, *LANES):
            needs = "1" if (scalar, lanes) == ("half", 1) else _NEEDS.get(scalar, "1")
            found.append((scalar + str(lanes) * (lanes > 1), needs, CType.built_in(scalar, lanes)))
    return found


def _probe_source(questions: list[Question], with_fields: bool) -> str:
    """Its own names have a prefix, and types' names are freed: the user's macros are defined."""
    types = " ".join([name for name, _, _ in _candidates()] + [q.name for q in questions])
    declarations = [f"#undef {word}" for word in dict.fromkeys(re.findall(r"[A-Za-z_]\w*", types))]
    statements = []
    for index, question in enumerate(questions):
        t = f"cffi_cl_{index}"
        written = f"__typeof__(*({question.name})0)" if question.is_pointer else question.name
        declarations.append(f"typedef {written} {t};")
        report = f"cffi_cl_out[{index}]"
        statements.append(f"{report}.cffi_cl_about[0] = sizeof({t});")
        statements.append(f"{report}.cffi_cl_about[1] = __alignof__({t});")
        statements.append(f"{report}.cffi_cl_about[2] = 0")
        for code, (name, needs, _) in enumerate(_candidates(), 1):
            statements.append(
                f"#if {needs}\n+ {code} * __builtin_types_compatible_p({t}, {name})\n#endif"
            )
        statements.append(";")
        for which, value in enumerate(("1", "-1") if with_fields else ()):
            # Without inner braces the values fill the type's scalars in turn; the rest spill over.
            holder = f"struct {{ {t} cffi_cl_value; char cffi_cl_rest[{_SCALARS_SHOWN}]; }}"
            values = ",".join([value] * _SCALARS_SHOWN)
            declarations.append(f"__constant {holder} {t}_{which} = {{{values}}};")
            statements.append(
                f"for (uint cffi_cl_i = 0; cffi_cl_i < sizeof({t}) && cffi_cl_i < {_BYTES_SHOWN}; "
                f"cffi_cl_i++) {report}.cffi_cl_bytes[{which}][cffi_cl_i] = "
                f"((__constant uchar *)&{t}_{which})[cffi_cl_i];"
            )
    record = f"ulong cffi_cl_about[3]; uchar cffi_cl_bytes[2][{_BYTES_SHOWN}];"
    head = "__kernel void cffi_cl_probe(__global cffi_cl_report *cffi_cl_out) {"
    return "\n".join(
        [f"typedef struct {{ {record} }} cffi_cl_report;", *declarations, head, *statements, "}\n"]
    )


def _run(
    context: Context, unit: Unit, questions: list[Question], with_fields: bool
) -> dict[Question | None, CType | str]:
    api = context._api
    program = unit.build_with(_probe_source(questions, with_fields))
    kernel = context._state.create("Kernel", "clCreateKernel", program, b"cffi_cl_probe")
    blank = np.zeros(len(questions), _REPORT)
    with Queue._private(context) as queue, Buffer.copy_of(context, blank) as out:
        calls.call(api, "clSetKernelArg", kernel, 0, ffi.sizeof("cl_mem"), out._argument.pointer)
        queue._submitter.submit("clEnqueueNDRangeKernel", (kernel, 1, calls.NULL, [1], calls.NULL))
        reports = out.read(queue)
    answers: dict[Question | None, CType | str] = {}
    for question, report in zip(questions, reports, strict=True):
        size, alignment, code = report["about"].tolist()
        fields = _fields(report["ones"][:size].tobytes(), report["minus_ones"][:size].tobytes())
        answers[question] = (
            _candidates()[code - 1][2] if code else CType("", 1, size, alignment, fields)
        )
    return answers


def _fields(ones: bytes, minus_ones: bytes) -> tuple[tuple[int, int, bool], ...]:
    """Where the scalars lie. Padding is zero in both; it ends at what it cannot read."""
    patterns = [
        (np.array(1).astype(code).tobytes(), np.array(-1).astype(code).tobytes(), code[0] == "f")
        for code in ("i8", "i4", "i2", "i1", "f8", "f4", "f2", "?")
    ]
    fields = []
    offset = 0
    while offset < len(ones):
        for one, minus_one, is_float in patterns:
            if ones.startswith(one, offset) and minus_ones.startswith(minus_one, offset):
                fields.append((offset, len(one), is_float))
                offset += len(one)
                break
        else:
            if ones[offset] or minus_ones[offset]:
                break
            offset += 1
    return tuple(fields)
