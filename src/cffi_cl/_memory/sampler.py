"""Samplers."""

from __future__ import annotations

import functools
from functools import cached_property

from cffi_cl._base.implementation import CData
from cffi_cl._generated import constants as c
from cffi_cl._generated.enums import factory
from cffi_cl._generated.queries import SamplerQueries
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._runtime.context import Context, Member, check_context
from cffi_cl._runtime.properties import PropertyList


class Sampler(Member, SamplerQueries):
    """How a kernel reads an image. Pass it for a `sampler_t` parameter.

    Parameters
    ----------
    context
        The context of the kernels.
    normalized_coords
        Whether coordinates run from 0 to 1 across the image, instead of counting pixels.
    addressing
        What a read outside the image gives: the nearest pixel for `"clamp_to_edge"`, the border
        colour for `"clamp"`, and anything for `"none"`. `"repeat"` and `"mirrored_repeat"` tile the
        image, and need `normalized_coords`. An `AddressingMode` serves too.
    filter
        `"nearest"` takes one pixel, and `"linear"` interpolates. A `FilterMode` serves too.

    Raises
    ------
    UnsupportedError
        If a device has no images.

    Examples
    --------
    >>> cl.Sampler(context, filter="linear").filter_mode
    FilterMode.LINEAR
    """

    _CTYPE = "cl_sampler"
    _NOUN = "Sampler"
    _CONTEXT_QUERY = ("clGetSamplerInfo", c.CL_SAMPLER_CONTEXT)

    def __init__(
        self,
        context: Context,
        *,
        normalized_coords: bool = False,
        addressing: str | int = "clamp_to_edge",
        filter: str | int = "nearest",
    ) -> None:
        check_context(context)
        for device in context.devices:
            device.require(device.image_support, "images and samplers")
        listed = _listed(bool(normalized_coords), addressing, filter)
        if context.platform.opencl_version >= (2, 0):
            self._create(context, "clCreateSamplerWithProperties", (listed,))
        else:
            self._create(context, "clCreateSampler", tuple(listed)[1::2])

    def _join(self, context: Context, raw: CData, owned: CData = None) -> None:
        super()._join(context, raw, owned)
        self._handle = self._state.deferred.outlasting(self._handle)

    @cached_property
    def _argument(self) -> Storage:
        return Storage(self._handle, kind_of(self._state.identity, "sampler_t"))

    def _describe(self) -> str:
        return f"{self.addressing_mode}, {self.filter_mode} {super()._describe()}"


@functools.lru_cache(maxsize=64)
def _listed(is_normalized: bool, addressing: str | int, filtering: str | int) -> CData:
    mode = _member("cl_addressing_mode", "addressing", addressing)
    if mode in (c.CL_ADDRESS_REPEAT, c.CL_ADDRESS_MIRRORED_REPEAT) and not is_normalized:
        raise ValueError("OpenCL defines repeating only with normalized_coords=True")
    settings = {
        c.CL_SAMPLER_NORMALIZED_COORDS: is_normalized,
        c.CL_SAMPLER_ADDRESSING_MODE: mode,
        c.CL_SAMPLER_FILTER_MODE: _member("cl_filter_mode", "filter", filtering),
    }
    return PropertyList("cl_sampler_properties", settings).to_c()


def _member(group: str, parameter: str, value: str | int) -> int:
    members = factory.by_group(group).__members__
    found = members.get(value.upper()) if isinstance(value, str) else value
    if found is None or found not in members.values():
        raise ValueError(f"{parameter} is one of {', '.join(members).lower()}, not {value!r}")
    return found
