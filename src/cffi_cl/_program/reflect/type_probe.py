"""Asks the device's compiler what typedefs and structs are, which drivers report by name only.

A kernel is appended to the user's source and run. It reports each type's size, alignment and
identity, and its bytes after every scalar in it was initialised to 1, and to -1: those show where
the fields lie, with no need to know their names.

That takes a second build, in which the user's kernels are only inlined, so that no code is
generated for them. Where any build is slow, the questions are foreseen from the text, and the
kernel goes into the user's own program. A question that was not foreseen costs the second build.

Initialising a union shows only its first member. To tell which types hold one takes yet another
build, so that is a question apart.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import LANES, SCALARS
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._program.build.c_text import has_word, may_export_union, parameter_types
from cffi_cl._program.build.source import Source
from cffi_cl._program.signature import CType
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import BuildError

PROBE = "cffi_cl_probe"
"""The kernel's name."""

_SCALARS_SHOWN = 512
_BYTES_SHOWN = 4096
_REPORT = [("about", "u8", 3), ("ones", "u1", _BYTES_SHOWN), ("minus_ones", "u1", _BYTES_SHOWN)]
_NEEDS = {
    "double": "defined(cl_khr_fp64) || defined(__opencl_c_fp64)",
    "half": "defined(cl_khr_fp16)",
}
_WITHOUT_KERNELS = """\
#if !defined(__kernel) && !defined(kernel)
#define CFFI_CL_INLINES
#define kernel __kernel
#define __kernel extern __inline__ __attribute__((__gnu_inline__)) __kernel
#endif
"""
_WITHOUT_UNIONS = "#define union struct\n"
# CFFI_CL_ROW takes one dimension off an array, and leaves any other type as it is.
_HELPERS = """\
#ifdef CFFI_CL_INLINES
#undef __kernel
#endif
#ifdef __cplusplus
#pragma clang diagnostic ignored "-Wc++11-narrowing"
template <class cffi_cl_t, bool = __is_enum(cffi_cl_t)>
struct cffi_cl_stored { typedef cffi_cl_t cffi_cl_type; };
template <class cffi_cl_t> struct cffi_cl_stored<cffi_cl_t, true>
{ typedef __underlying_type(cffi_cl_t) cffi_cl_type; };
template <class cffi_cl_t> struct cffi_cl_bare { typedef cffi_cl_t cffi_cl_type; };
#define CFFI_CL_SPACE(space) template <class cffi_cl_t> \\
    struct cffi_cl_bare<space cffi_cl_t> { typedef cffi_cl_t cffi_cl_type; };
CFFI_CL_SPACE(__global) CFFI_CL_SPACE(__local) CFFI_CL_SPACE(__constant) CFFI_CL_SPACE(__private)
#define CFFI_CL_BARE(t) __remove_cv(cffi_cl_bare<t>::cffi_cl_type)
#define CFFI_CL_SAME(t, u) __is_same(cffi_cl_stored<CFFI_CL_BARE(t)>::cffi_cl_type, u)
#define CFFI_CL_ROW(t) __remove_extent(t)
#else
#define CFFI_CL_BARE(t) __typeof__((0, *(t *)0))
#define CFFI_CL_SAME(t, u) __builtin_types_compatible_p(t, u)
#define CFFI_CL_ROW(t) __typeof__(*__builtin_choose_expr( \\
    CFFI_CL_SAME(t, CFFI_CL_BARE(t)), (t *)0, *(t *)0))
#endif"""
_MOST_DIMENSIONS = 8


class Question(NamedTuple):
    name: str
    is_pointer: bool
    """Whether the name is itself a pointer's typedef."""
    is_memory: bool
    """Whether it is reached through a pointer, and so may be an array."""


class Unit(NamedTuple):
    """Source that went into a program, and how to build that program with text after and before."""

    source: Source
    build_with: Callable[[str, str], CData]
    is_alone: bool = True
    """No other unit can call its kernels."""
    foreseen: tuple[Question, ...] = ()
    """What a probe in the program itself answers."""
    is_kept: bool = False
    """It is the program's `Built.source`, so questions about it can wait."""


Answers: TypeAlias = dict[Question, CType | str]
"""Each type that could be found out: a `CType`, or the name of an opaque one."""


def foreseen(source: Source) -> tuple[Question, ...]:
    """The questions that its signatures are likely to raise."""
    types = parameter_types(source.own_code, source.code)
    return tuple(Question(name, False, is_memory) for name, is_memory in types)


def ask_compiler(
    context: Context, program: CData, unit: Unit, questions: list[Question]
) -> Answers:
    """A struct's `has_union` is left as None if the source has that word."""
    answers: Answers = {}
    if set(questions) <= set(unit.foreseen):
        answers = _read(context, program, unit.source, unit.foreseen)
    answers = answers or _ask_apart(context, unit, questions)
    structs = {q: a for q, a in answers.items() if isinstance(a, CType) and a.fields}
    if structs and has_word(unit.source.code, "union"):
        answers |= {q: a._replace(has_union=None) for q, a in structs.items()}
    return answers


def find_unions(context: Context, unit: Unit, structs: Mapping[Question, CType]) -> Answers:
    """A type holds a union if it changes when unions become structs."""
    plain: Answers = {q: struct._replace(has_union=False) for q, struct in structs.items()}
    if not may_export_union(unit.source.code):
        return plain
    changed = _ask_apart(context, unit, list(structs), _WITHOUT_UNIONS)
    return {q: s._replace(has_union=changed.get(q) != plain[q]) for q, s in structs.items()}


def _ask_apart(
    context: Context, unit: Unit, questions: list[Question], macros: str = ""
) -> Answers:
    answers = _ask(context, unit, questions, _WITHOUT_KERNELS + macros) if unit.is_alone else {}
    # The source may have another use for the word `kernel`.
    return answers or _ask(context, unit, questions, macros)


def _ask(context: Context, unit: Unit, questions: list[Question], prefix: str) -> Answers:
    with contextlib.suppress(BuildError):
        return _run(context, unit, questions, prefix, with_fields=True)
    # An incomplete type, or a struct with a pointer in it, must not spoil the others.
    if len(questions) > 1:
        return {k: v for q in questions for k, v in _ask(context, unit, [q], prefix).items()}
    with contextlib.suppress(BuildError):
        return _run(context, unit, questions, prefix, with_fields=False)
    return {}


@functools.cache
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


def probe_source(context: Context, questions: Sequence[Question], with_fields: bool = True) -> str:
    """Its own names have a prefix, and types' names are freed: the user's macros are defined."""
    types = " ".join([name for name, _, _ in _candidates()] + [q.name for q in questions])
    words = dict.fromkeys(re.findall(r"[A-Za-z_]\w*", types))
    freed = [f"#undef {word}" for word in words if word != "union"]
    declarations = [_HELPERS]
    # A volatile counter keeps the loops over bytes from being unrolled, which takes time.
    is_unrolled = quirks.MISPLACED_CONSTANTS in context._state.quirks
    loop = "#pragma unroll\nfor (uint" if is_unrolled else "for (volatile uint"
    statements = []
    for index, question in enumerate(questions):
        t = f"cffi_cl_{index}"
        written = f"__typeof__(*({question.name})0)" if question.is_pointer else question.name
        if with_fields and question.is_memory:
            for level in range(_MOST_DIMENSIONS):
                declarations.append(f"typedef {written} {t}_row{level};")
                written = f"CFFI_CL_ROW({t}_row{level})"
            declarations.append(f"typedef {written} {t}_element;")
            written = f"CFFI_CL_BARE({t}_element)"
        declarations.append(f"typedef {written} {t};")
        report = f"cffi_cl_out[{index}]"
        statements.append(f"{report}.cffi_cl_about[0] = sizeof({t});")
        statements.append(f"{report}.cffi_cl_about[1] = __alignof__({t});")
        statements.append(f"{report}.cffi_cl_about[2] = 0")
        for code, (name, needs, _) in enumerate(_candidates(), 1):
            statements.append(f"#if {needs}\n+ {code} * CFFI_CL_SAME({t}, {name})\n#endif")
        statements.append(";")
        for which, value in enumerate(("1", "-1") if with_fields else ()):
            # Without inner braces the values fill the type's scalars in turn; the rest spill over.
            holder = f"struct {{ {t} cffi_cl_value; char cffi_cl_rest[{_SCALARS_SHOWN}]; }}"
            values = ",".join([value] * _SCALARS_SHOWN)
            declarations.append(f"__constant {holder} {t}_{which} = {{{values}}};")
            statements.append(
                f"{loop} cffi_cl_i = 0; "
                f"cffi_cl_i < sizeof({t}) && cffi_cl_i < {_BYTES_SHOWN}; "
                f"cffi_cl_i++) {report}.cffi_cl_bytes[{which}][cffi_cl_i] = "
                f"((__constant uchar *)&{t}_{which})[cffi_cl_i];"
            )
    record = f"ulong cffi_cl_about[3]; uchar cffi_cl_bytes[2][{_BYTES_SHOWN}];"
    head = f"__kernel void {PROBE}(__global cffi_cl_report *cffi_cl_out) {{"
    report_type = f"typedef struct {{ {record} }} cffi_cl_report;"
    return "\n".join([*freed, report_type, *declarations, head, *statements, "}\n"])


def run_probe(context: Context, program: CData, name: bytes, blank: HostArray) -> HostArray:
    """What one work-item of a kernel makes of `blank`, its only argument."""
    api, kernel = context._api, context._state.create("Kernel", "clCreateKernel", program, name)
    with Queue._private(context) as queue, Buffer.copy_of(context, blank) as out:
        calls.call(api, "clSetKernelArg", kernel, 0, ffi.sizeof("cl_mem"), out._argument.pointer)
        queue._submitter.submit("clEnqueueNDRangeKernel", (kernel, 1, calls.NULL, [1], calls.NULL))
        return out.read(queue)


def _run(
    context: Context, unit: Unit, questions: list[Question], prefix: str, with_fields: bool
) -> Answers:
    program = unit.build_with(probe_source(context, questions, with_fields), prefix)
    return _read(context, program, unit.source, questions)


def _read(
    context: Context, program: CData, source: Source, questions: Sequence[Question]
) -> Answers:
    reports = run_probe(context, program, PROBE.encode(), np.zeros(len(questions), _REPORT))
    answers: Answers = {}
    # A driver may leave old bytes in padding, and the same 1 in both would pass for a bool.
    has_bool = has_word(source.code, "bool") or has_word(source.code, "_Bool")
    for question, report in zip(questions, reports, strict=True):
        size, alignment, code = report["about"].tolist()
        fields = _fields(
            report["ones"][:size].tobytes(), report["minus_ones"][:size].tobytes(), has_bool
        )
        answers[question] = (
            _candidates()[code - 1][2] if code else CType("", 1, size, alignment, fields)
        )
    return answers


def _fields(ones: bytes, minus_ones: bytes, has_bool: bool) -> tuple[tuple[int, int, bool], ...]:
    """Where the scalars lie. Padding is zero in both; it ends at what it cannot read."""
    patterns = [
        (np.array(1).astype(code).tobytes(), np.array(-1).astype(code).tobytes(), code[0] == "f")
        for code in ("i8", "i4", "i2", "i1", "f8", "f4", "f2", "?")
        if has_bool or code != "?"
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
