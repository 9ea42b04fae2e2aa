"""Finds the C functions of elementwise operations, and instantiates them for a dtype.

In the `.cl` files a function is `OP(name)`, under the name of NumPy's ufunc, over the type `T`.
Only the functions that a kernel uses go into it, which keeps builds short.
"""

import functools
import importlib.resources
import re

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.expression import Definition
from cffi_cl.array._core import dtypes

# The first file that has a function wins.
_FILES = {
    "b": ("bool.cl", "scalar.cl", "integer.cl", "search.cl"),
    "i": ("scalar.cl", "integer.cl", "random.cl", "search.cl", "bins.cl"),
    "u": ("scalar.cl", "integer.cl", "random.cl", "search.cl", "bins.cl"),
    "f": ("scalar.cl", "real.cl", "costly.cl", "random.cl", "search.cl", "bins.cl", "sampling.cl"),
    "c": ("complex.cl", "search.cl"),
}


@functools.cache
def kernel_text(name: str) -> str:
    return (importlib.resources.files(__package__) / "kernels" / name).read_text(encoding="utf-8")


@functools.cache
def _functions_in(file: str) -> dict[str, str]:
    """A function starts a line, and ends at the first unindented line that ends in a brace."""
    found = re.finditer(
        r"(?m)^(?:XP_INLINE )?\w+ OP\((\w+)\)\((?:.*\}$|(?:.*\n)+?\}$)", kernel_text(file)
    )
    return {function[1]: function[0] for function in found}


def name_of(name: str, dtype: DType) -> str:
    return f"xp_{name}_{dtype.kind}{dtype.itemsize}"


@functools.cache
def definitions(name: str, dtype: DType) -> tuple[Definition, ...]:
    """A function, after those that it calls; nothing if the dtype has no such function."""
    files = map(_functions_in, _FILES.get(dtype.kind, ()))
    text = next((functions[name] for functions in files if name in functions), None)
    if text is None:
        return ()
    owners = {"OP": dtype, "REAL": dtypes.real_part(dtype)}
    call = r"\b(OP|REAL)\((\w+)\)"
    needed = [
        definition
        for owner, callee in re.findall(call, text)[1:]
        for definition in definitions(callee, owners[owner])
    ]
    text = re.sub(call, lambda found: name_of(found[2], owners[found[1]]), text)
    text = re.sub(r"return ALL.*EACH\((\w+)\)", r"return \1(a)", text)
    return *needed, _instance(text, _words(dtype))


def vector_width(dtype: DType) -> int:
    """No wider: on eight doubles, PoCL 3.1's pow and fmod mix up the lanes."""
    return 32 // dtype.itemsize


@functools.cache
def vector_form(name: str, dtype: DType) -> Definition | None:
    """A costly function for a vector, with `_lanes` after its name."""
    text = _functions_in("costly.cl").get(name)
    if text is None or dtype.kind != "f":
        return None
    each = ", ".join(rf"\1(a.s{lane})" for lane in range(vector_width(dtype)))
    text = re.sub(r"EACH\((\w+)\)", f"(T)({each})", text)
    text = text.replace(f"OP({name})", f"{name_of(name, dtype)}_lanes")
    return _instance(text, {"T": f"{dtypes.c_name(dtype)}{vector_width(dtype)}", "ALL": "all"})


def _instance(text: str, words: dict[str, str]) -> Definition:
    text = re.sub(r"\b[A-Z][A-Z_0-9]*\b", lambda found: words.get(found[0], found[0]), text)
    return Definition("static inline " * (not text.startswith("XP_INLINE")) + text + "\n")


def _words(dtype: DType) -> dict[str, str]:
    part = dtypes.real_part(dtype)
    words = {
        "T": dtypes.c_name(dtype),
        "R": dtypes.c_name(part),
        "U": dtypes.unsigned(part.itemsize),
        "W": dtypes.unsigned(max(part.itemsize, 4)),
        "ALL": "",
        "BITS": str(8 * part.itemsize),
        "IS_SIGNED": str(int(dtype.kind == "i")),
    }
    if not dtypes.is_double(dtype):
        words |= {name: f"{name}_F" for name in ("M_E", "M_PI", "M_LN2", "M_LOG2E", "M_LOG10E")}
    return words
