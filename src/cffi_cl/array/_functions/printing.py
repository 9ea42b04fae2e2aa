"""Arrays as NumPy prints them. Of a large one, only the edges that are shown are fetched."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._memory.host.dtypes import describe
from cffi_cl.array._core.layout import along
from cffi_cl.array._functions.manipulation import concat

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array


def as_text(x: Array, as_code: bool) -> str:
    if x.device.closed:
        return f"<Array {describe(x.dtype)} {x.shape} of a closed Queue>"
    options = np.get_printoptions()
    edge, is_cut = options["edgeitems"], x.size > options["threshold"]
    shown = x
    for axis in sorted(range(x.ndim) if is_cut else (), key=lambda axis: -x.shape[axis]):
        if (extent := x.shape[axis]) > 2 * edge + 1:
            ends = (slice(edge + 1), slice(extent - edge, None))
            shown = concat([shown[along(axis, end)] for end in ends], axis)
    host = shown.get()
    with np.printoptions(threshold=0 if is_cut else options["threshold"]):
        if not as_code:
            return str(host)
        text = np.array2string(host, separator=", ", prefix="Array(")
    shape = f", shape={x.shape}" * (is_cut or not x.size)
    return f"Array({text}{shape}, dtype={describe(x.dtype)})"
