"""Reads kernels' signatures from the driver."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._memory.host.dtypes import parse_type
from cffi_cl._program.build import c_text
from cffi_cl._program.build.source import Source
from cffi_cl._program.reflect.type_probe import (
    PROBE,
    Answers,
    Question,
    Unit,
    ask_compiler,
    find_unions,
)
from cffi_cl._program.signature import UNKNOWN, CType, Parameter, Signature
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.context_state import ContextState
from cffi_cl.errors import InvalidValue, KernelArgInfoNotAvailable

_SPACES = {
    c.CL_KERNEL_ARG_ADDRESS_GLOBAL: "global",
    c.CL_KERNEL_ARG_ADDRESS_CONSTANT: "constant",
    c.CL_KERNEL_ARG_ADDRESS_LOCAL: "local",
}
_ACCESS = {
    c.CL_KERNEL_ARG_ACCESS_READ_ONLY: ("read_only", "r"),
    c.CL_KERNEL_ARG_ACCESS_WRITE_ONLY: ("write_only", "w"),
    c.CL_KERNEL_ARG_ACCESS_READ_WRITE: ("read_write", "rw"),
}


def renaming_prefix(state: ContextState) -> str:
    """What the driver may have put before the name of a kernel or a parameter."""
    return quirks.RENAMED_PREFIX if quirks.RENAMES_KERNELS in state.quirks else ""


def kernel_names(api: Implementation, program: CData) -> list[str]:
    """As the driver spells them, and without our own."""
    # A driver may crash if it has no names to give. One written in Python need not count them.
    with contextlib.suppress(InvalidValue):
        if not calls.query_value(
            api, "clGetProgramInfo", "size_t", program, c.CL_PROGRAM_NUM_KERNELS
        ):
            return []
    listed = calls.query_bytes(api, "clGetProgramInfo", program, c.CL_PROGRAM_KERNEL_NAMES)
    return [name for name in calls.text_of(listed).split(";") if name not in ("", PROBE)]


def read_signatures(
    context: Context, program: CData, units: Sequence[Unit]
) -> dict[str, Signature]:
    api = context._api
    drafts = {}
    for name in kernel_names(api, program):
        kernel = context._state.create("Kernel", "clCreateKernel", program, name.encode())
        drafts[name] = [_as_written(p, context._state, units) for p in _draft(api, kernel)]
    # A kernel that macros make or conditions repeat may be any unit's.
    units_of = {
        name: [unit for unit in units if len(units) > 1 and c_text.body_of(unit.source.code, name)]
        or units
        for name in drafts
    }
    answers = {}
    for unit in units:
        own = [name for name in drafts if unit in units_of[name]]
        questions = list({q: None for name in own for p in drafts[name] if (q := _question(p))})
        if len(units) > 1:  # A probe that fails is slow, and PoCL prints a line for it.
            questions = [q for q in questions if q.name.split()[-1] in unit.source.code]
        answers[unit] = _answers(context, program, unit, questions) if questions else {}

    def completed(name: str, draft: Parameter) -> Parameter:
        found = {_resolved(draft, answers[unit], unit.source) for unit in units_of[name]}
        parameter = found.pop() if len(found := found - {draft}) == 1 else draft
        is_hidden = draft.form == "image" or draft.form != parameter.form == "sampler_t"
        is_hidden = is_hidden and quirks.HIDDEN_TYPEDEFS in context._state.quirks
        return parameter._replace(form="hidden") if is_hidden else parameter

    return {n: Signature(n, tuple(completed(n, draft) for draft in drafts[n])) for n in drafts}


def doubtful_structs(signatures: dict[str, Signature]) -> dict[Question, CType]:
    """Those of which the compiler has not been asked whether they hold a union."""
    parameters = [p for signature in signatures.values() for p in signature.parameters]
    return {q: p.ctype for p in parameters if p.ctype.has_union is None and (q := _question(p))}


def with_unions(
    context: Context, unit: Unit, signatures: dict[str, Signature]
) -> dict[str, Signature]:
    """The signatures, with no struct left in doubt."""
    answers = find_unions(context, unit, doubtful_structs(signatures))
    return {
        name: Signature(name, tuple(_resolved(p, answers, unit.source) for p in s.parameters))
        for name, s in signatures.items()
    }


def _answers(context: Context, program: CData, unit: Unit, questions: list[Question]) -> Answers:
    answers = ask_compiler(context, program, unit, questions)
    doubts = {q: a for q, a in answers.items() if isinstance(a, CType) and a.has_union is None}
    # Memory that suits the fields suits a union too, but a value is packed by them.
    can_wait = unit.is_kept and all(question.is_memory for question in doubts)
    if doubts and (unit.source.includes.obstacle or not can_wait):
        answers |= find_unions(context, unit, doubts)
    return answers


def _draft(api: Implementation, kernel: CData) -> list[Parameter]:
    count = calls.query_value(api, "clGetKernelInfo", "cl_uint", kernel, c.CL_KERNEL_NUM_ARGS)
    try:
        drafts = [_parameter(api, kernel, index) for index in range(count)]
        return [draft for draft in drafts if draft.name != c_text.PADDING]
    except KernelArgInfoNotAvailable:
        return [UNKNOWN] * count


def _parameter(api: Implementation, kernel: CData, index: int) -> Parameter:
    """A parameter as far as the driver describes it."""

    def number(query: int, ctype: str = "cl_uint") -> int:
        return int(calls.query_value(api, "clGetKernelArgInfo", ctype, kernel, index, query))

    def text(query: int) -> str:
        return calls.text_of(calls.query_bytes(api, "clGetKernelArgInfo", kernel, index, query))

    name, written = text(c.CL_KERNEL_ARG_NAME), text(c.CL_KERNEL_ARG_TYPE_NAME).strip()
    qualifiers = number(c.CL_KERNEL_ARG_TYPE_QUALIFIER, "cl_ulong")
    space = _SPACES.get(number(c.CL_KERNEL_ARG_ADDRESS_QUALIFIER))
    keyword, access = _ACCESS.get(number(c.CL_KERNEL_ARG_ACCESS_QUALIFIER), ("", "rw"))
    written = re.sub(r"^(__)?(read_only|write_only|read_write) ", "", written)
    # A pointer to rows is checked as one to their elements, and a reference as a pointer.
    if re.search(r"[\[&]", written):
        words = [word.lstrip("_") for word in re.findall(r"\w+", written)]
        # Of a reference, only the name of the type may tell these.
        space = space or next((word for word in words if word in _SPACES.values()), None)
        qualifiers |= c.CL_KERNEL_ARG_TYPE_CONST * ("const" in words)
        written = re.sub(r"\b(const|volatile|(__)?(global|constant|local|private))\b", "", written)
        written = re.sub(r"\[\d*\]|[()]", "", written).replace("&", "*").strip()
    stars = written.count("*")
    base = written.rstrip("* ")

    if qualifiers & c.CL_KERNEL_ARG_TYPE_PIPE:
        form, declaration = "pipe", f"{keyword} pipe {base} {name}"
    elif base in ("sampler_t", "queue_t"):
        return Parameter(name, f"{base} {name}", base)
    elif keyword and not stars:
        form = base if re.fullmatch(r"image\dd\w*_t", base) else "image"
        return Parameter(name, f"{keyword} {base} {name}", form, access=access)
    elif space:
        is_const = bool(qualifiers & c.CL_KERNEL_ARG_TYPE_CONST) and space != "constant"
        access = "r" if is_const or space == "constant" else "rw"
        form = "local" if space == "local" else "pointer"
        pointer = f"{space} {'const ' * is_const}{base} {'*' * stars}"
        declaration = (pointer if stars else f"{base} ") + name
    else:
        form, declaration = "value", f"{base} {name}"

    spelled = re.sub(r"^unsigned |^atomic_", lambda found: "u" * (found[0][0] == "u"), base)
    parsed = stars < 2 and parse_type("uchar" if spelled == "bool" else spelled)
    return Parameter(
        name, declaration, form, CType.built_in(*parsed) if parsed else CType(), access
    )


def _as_written(parameter: Parameter, state: ContextState, units: Sequence[Unit]) -> Parameter:
    """With the source's own names, where the driver has others."""
    name = parameter.name.removeprefix(renaming_prefix(state))
    written = parameter.declaration.removesuffix(parameter.name)
    # The name is lost of a typedef that has a qualifier, as `typedef const struct {...} S` has.
    if place := re.search(r"\w+ \((?:unnamed|anonymous).*? at (.+):(\d+):(\d+)\)", written):
        texts = [text for unit in units if (text := unit.source.text_of(place[1]))]
        names = {c_text.typedef_at(text, int(place[2]), int(place[3])) for text in texts} - {""}
        if len(names) == 1:
            written = written.replace(place[0], names.pop())
    return parameter._replace(name=name, declaration=written + name)


def _question(parameter: Parameter) -> Question | None:
    """About its type, if only the compiler can tell what that is."""
    if parameter.ctype.scalar or parameter.form not in ("value", "pointer", "local", "pipe"):
        return None
    written = parameter.declaration.removesuffix(parameter.name)
    base = re.sub(r"^((global|constant|local) (const )?|\w* pipe )", "", written).rstrip("* ")
    if base == "void" or written.count("*") > 1:
        return None
    is_memory = parameter.form in ("pointer", "local")
    return Question(base, is_memory and "*" not in written, is_memory)


def _resolved(parameter: Parameter, answers: Answers, source: Source) -> Parameter:
    if parameter.form == "image":
        named = c_text.image_types_named(source.code, parameter.declaration.split()[-2])
        return parameter._replace(form=named.pop()) if len(named) == 1 else parameter
    answer = answers.get(question) if (question := _question(parameter)) else None
    if isinstance(answer, str):
        return parameter._replace(form=answer)
    return parameter._replace(ctype=answer) if answer else parameter
