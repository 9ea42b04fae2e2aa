"""Reads SPIR-V, with no driver: `parse(data)`, and an enum per operand kind, such as `Scope`."""

from typing import TYPE_CHECKING

from cffi_cl.spirv.binary import SIZE_LIMIT as SIZE_LIMIT
from cffi_cl.spirv.decoding import Instruction as Instruction
from cffi_cl.spirv.decoding import Operand as Operand
from cffi_cl.spirv.decoding import ParseError as ParseError
from cffi_cl.spirv.module import EntryPoint as EntryPoint
from cffi_cl.spirv.module import Module as Module
from cffi_cl.spirv.module import Parameter as Parameter
from cffi_cl.spirv.module import SpecConstant as SpecConstant
from cffi_cl.spirv.module import parse as parse
from cffi_cl.spirv.types import Type as Type

if TYPE_CHECKING:
    from cffi_cl._generated.spirv_enums import *  # noqa: F403
else:
    from cffi_cl._generated.spirv_enums import __getattr__  # noqa: F401
