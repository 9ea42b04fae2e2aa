"""Builds programs from SPIR-V, with signatures read from the module and not from the driver."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence

from cffi_cl import spirv
from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._memory.host.dtypes import SCALARS
from cffi_cl._program.build import compiler
from cffi_cl._program.built import UNIFORM, Built
from cffi_cl._program.launch.arguments import packers_for
from cffi_cl._program.signature import CType, Parameter, Signature
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.device import Device
from cffi_cl.errors import UnsupportedError

_MOST_FIELDS = 512
_ACCESS = {"ReadOnly": "r", "WriteOnly": "w"}
# For devices that do not list their capabilities: what stands for the optional ones.
_PROPERTIES = {
    "Float64": "double_fp_config",
    "ImageBasic": "image_support",
    "Pipes": "max_pipe_args",
    "DeviceEnqueue": "max_on_device_queues",
}
_EXTENSIONS = {"Float16": "cl_khr_fp16", "Int64Atomics": "cl_khr_int64_base_atomics"}


def build(
    context: Context, data: object, constants: Mapping[int | str, object], options: Sequence[str]
) -> tuple[CData, Built]:
    module = data if isinstance(data, spirv.Module) else spirv.parse(data)
    kernels = [entry for entry in module.entry_points if str(entry.execution_model) == "Kernel"]
    if not kernels:
        raise spirv.ParseError("the module has no OpenCL kernel", len(bytes(module)) // 4)
    values = dict(_specialisation(module, *item) for item in constants.items())
    for device in context.devices:
        _check_device(device, module)
    binary = bytes(module)
    is_core = context.platform.opencl_version >= (2, 1)
    function = "clCreateProgramWithIL" if is_core else "clCreateProgramWithILKHR"
    program = compiler.create(context, function, binary, len(binary))
    for number, value in values.items():
        arguments = (program, number, len(value), value)
        calls.call(context._api, "clSetProgramSpecializationConstant", *arguments)
    compiler.build(context, program, options)
    signatures = {k.name: Signature(k.name, tuple(map(_parameter, k.parameters))) for k in kernels}
    built = Built(signatures, options, compiler.log_of(context, program))
    # Intel's runtime fills up the last group of an OpenCL C 1.2 module with extra work-items.
    language, version = module.source
    is_recent = version >= 200_000 if language == "OpenCL_C" else "CPP" in language
    built.may_be_ragged = is_recent and UNIFORM not in options
    built.origin = lambda: ("il", binary, constants, options)
    return program, built


def _check_device(device: Device, module: spirv.Module) -> None:
    offered = ""
    with contextlib.suppress(UnsupportedError):
        offered = device.il_version
    versions = [(int(a), int(b)) for a, b in re.findall(r"SPIR-V_(\d+)\.(\d+)", offered)]
    has = f"it has {offered.strip() or 'no IL'}"
    # Some drivers list only their newest version, which takes the older ones too.
    device.require(
        max(versions, default=(0, 0)) >= module.version,
        "SPIR-V {}.{} ({})".format(*module.version, has),
    )
    model = str(module.addressing_model)
    device.require(model == f"Physical{device.address_bits}", f"the addressing model {model}")
    listed: Sequence[int] = ()
    with contextlib.suppress(UnsupportedError, AttributeError):  # Older headers lack the query.
        listed = device.spirv_capabilities
    for capability in module.capabilities:
        name = str(capability)
        is_had: object = capability in listed if listed else name != "Shader"
        if not listed and name in _PROPERTIES:
            is_had = getattr(device, _PROPERTIES[name])
        elif not listed and name in _EXTENSIONS:
            is_had = _EXTENSIONS[name] in device.extensions
        device.require(is_had, f"the SPIR-V capability {name}")


def _specialisation(module: spirv.Module, key: int | str, value: object) -> tuple[int, bytes]:
    for constant in module.spec_constants:
        if key == constant.id or (key and key == constant.name):
            try:
                if constant.type.kind != "Bool":
                    return constant.id, packers_for(_ctype(constant.type, None)).pack(value)
                if value not in (True, False):
                    raise TypeError(f"got {value!r}, not True or False")
                return constant.id, bytes([bool(value)])
            except (TypeError, OverflowError) as error:
                raise type(error)(f"specialisation constant {key!r} {error}") from None
    known = ", ".join(f"{c.id} ({c.name or 'unnamed'})" for c in module.spec_constants) or "none"
    raise ValueError(f"the module has no specialisation constant {key!r}; it has {known}")


def _parameter(given: spirv.Parameter) -> Parameter:
    ctype = given.type
    parameter = Parameter(
        given.name, str(given), "value", access=_ACCESS.get(str(ctype.qualifier), "rw")
    )
    if ctype.kind == "Pointer" and ctype.element:
        # SPIR-V spells void * as char *, so a char of unknown sign may be either.
        may_be_void = ctype.element.name == "char" and given.is_signed is None
        return parameter._replace(
            form="local" if given.address_space == "local" else "pointer",
            ctype=CType() if may_be_void else _ctype(ctype.element, given.is_signed),
            access="r" if given.is_const or given.address_space == "constant" else "rw",
        )
    if ctype.kind in ("Image", "Sampler", "Queue", "Pipe"):
        return parameter._replace(form=ctype.name)
    return parameter._replace(ctype=_ctype(ctype, given.is_signed))


def _ctype(ctype: spirv.Type, is_signed: bool | None) -> CType:
    scalar = ctype.element if ctype.kind == "Vector" and ctype.element else ctype
    if scalar.kind in ("Int", "Float") and scalar.name in SCALARS:
        is_integer = scalar.kind == "Int"
        made = CType.built_in("u" * (is_integer and is_signed is False) + scalar.name, ctype.count)
        return made._replace(any_sign=is_integer and is_signed is None)
    if ctype.kind not in ("Struct", "Array"):
        return CType()
    fields: list[tuple[int, int, bool]] = []
    pending = [(0, ctype)]
    for _ in range(8 * _MOST_FIELDS):
        if not pending or len(fields) == _MOST_FIELDS:
            break
        offset, part = pending.pop()
        if part.name.startswith("union."):
            return CType("", 1, ctype.size, ctype.alignment)
        if part.kind == "Struct":
            pending += [
                (offset + at, member) for at, member in reversed(part.members[:_MOST_FIELDS])
            ]
        # Compilers spell padding as an array of char.
        elif part.element and part.kind != "Pointer" and not part.name.startswith("char["):
            starts = [offset + i * part.element.size for i in range(min(part.count, _MOST_FIELDS))]
            pending += [(start, part.element) for start in reversed(starts)]
        elif part.kind in ("Int", "Float", "Pointer"):
            fields.append((offset, part.size, part.kind == "Float"))
    return CType("", 1, ctype.size, ctype.alignment, tuple(fields))
