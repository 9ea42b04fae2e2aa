"""The array class. Its operations are in the other modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray, Shape
from cffi_cl._memory.storage import Storage
from cffi_cl._pickled import reduced
from cffi_cl._runtime.context_state import with_room
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core import dtypes, interop, transfer
from cffi_cl.array._core.array import BaseArray
from cffi_cl.array._core.engine import engine_of
from cffi_cl.array._core.fused_calls import OPEN_TRACES, before_sharing
from cffi_cl.array._core.interop import DLPACK_CPU, DLPACK_OPENCL
from cffi_cl.array._core.layout import along
from cffi_cl.array._functions import (
    creation,
    cumulative,
    elementwise,
    indexing,
    linear_algebra,
    manipulation,
    sorting,
    statistical,
    views,
)
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._object import numpy_protocols
from cffi_cl.array._object.attributes import Flags, Flat
from cffi_cl.array._object.operators import all_three, equality, forward, power, unary

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that is built on this class. NumPy's finds it."""

    def method(self: Array, /, *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    method.__name__, method.__doc__ = function.__name__, f"As `xp.{function.__name__}`."
    return method


class Array(BaseArray):
    """An n-dimensional array on a device. `xp.asarray`, `xp.zeros` and the like make one.

    It has NumPy's operators, indexing and usual methods. Operations go on the array's queue and do
    not wait. What gives the host a value does wait: `get`, `np.asarray`, `float`, `bool` and
    `repr`. Calling the class, as `xp.ndarray(shape, dtype)`, is the same as `xp.empty`.

    Examples
    --------
    >>> a = xp.arange(6, dtype=np.int32).reshape(2, 3)
    >>> a[a > 3] = 0
    >>> a.max(axis=1).get()
    array([2, 3], dtype=int32)
    """

    __slots__ = ("_storage",)
    _storage: Storage

    def __new__(
        cls, shape: Shape, dtype: DTypeLike | None = None, *, device: Queue | None = None
    ) -> Array:
        """As `xp.empty`."""
        return creation.empty(shape, dtype, device=device)

    def _is_scalar(self) -> bool:
        return self._form.role == "scalar"

    @property
    def _argument(self) -> Storage:
        if OPEN_TRACES:
            before_sharing(self)
        try:
            return self._storage
        except AttributeError:
            self._storage = interop.to_argument(self)
            return self._storage

    @property
    def device(self) -> Queue:
        """The queue that its operations go on."""
        return self._form.engine.queue

    @property
    def dtype(self) -> DType:
        """The type of its elements, as a NumPy dtype."""
        return self._form.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis. Setting it reshapes the array in place, if that takes no copy."""
        return self._form.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        if self._is_scalar():
            raise AttributeError("the shape of a number cannot be set; use reshape()")
        self._form = views.reshape(self, shape, copy=False)._form
        if hasattr(self, "_storage"):
            del self._storage

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._form.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._form.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._form.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all its elements."""
        return self._form.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as NumPy's; 0 for an axis of size 1."""
        return tuple(stride * self.itemsize for stride in self._form.strides)

    @property
    def flags(self) -> Flags:
        """Whether it is contiguous in C and in Fortran order, and whether it can be written."""
        form = self._form
        return Flags(form.is_contiguous, self.T._form.is_contiguous, form.role == "writable")

    @property
    def flat(self) -> Flat:
        """Its elements in C order, to index and to assign to."""
        return Flat(self)

    @property
    def buffer(self) -> Buffer:
        """A `Buffer` over the same memory. Raises `ValueError` for a view that none can cover."""
        return interop.to_buffer(self)

    # Views

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return views.permute_dims(self)

    @property
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        return views.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real parts, as a view that can be assigned to."""
        return views.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        views.real(self)[...] = value

    @property
    def imag(self) -> Array:
        """The imaginary parts: a view, or for real numbers read-only zeros."""
        return views.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        views.imag(self)[...] = value

    def reshape(self, *shape: Shape, order: str = "C", copy: bool | None = None) -> Array:
        """The elements in another shape: a view if the strides allow."""
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)  # type: ignore[arg-type]

    def transpose(self, *axes: Any) -> Array:
        """A view with its axes in another order, by default reversed."""
        is_one_value = len(axes) == 1 and not isinstance(axes[0], int | np.integer)
        return views.permute_dims(self, axes[0] if is_one_value else axes or None)

    def view(self, dtype: DTypeLike | None = None) -> Array:
        """The same bytes, maybe as another dtype. The last axis takes up a change of size."""
        return self[...] if dtype is None else views.reinterpret(self, dtypes.checked(dtype))

    def flatten(self, order: str = "C") -> Array:
        """A copy along one axis."""
        return views.ravel(self, order).copy() if order != "C" else self.reshape(-1, copy=True)

    diagonal = views.diagonal
    ravel = views.ravel
    squeeze = views.squeeze
    swapaxes = views.swapaxes

    # The functions of the same names

    all = statistical.all
    any = statistical.any
    argmax = statistical.argmax
    argmin = statistical.argmin
    argsort = sorting.argsort
    astype = elementwise.astype
    clip = elementwise.clip
    __copy__ = copy = elementwise.copy
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    dot = linear_algebra.dot
    max = statistical.max
    mean = statistical.mean
    min = statistical.min
    nonzero = cumulative.nonzero
    prod = statistical.prod
    repeat = manipulation.repeat
    round = elementwise.round
    searchsorted = sorting.searchsorted
    std = statistical.std
    sum = statistical.sum
    take = indexing.take
    var = statistical.var

    argpartition = _as_method(np.argpartition)
    choose = _as_method(np.choose)
    put = _as_method(np.put)
    trace = _as_method(np.trace)

    def compress(self, condition: Operand, axis: int | None = None) -> Array:
        """The slices along an axis for which a condition holds."""
        return np.compress(condition, self, axis)  # type: ignore[arg-type, return-value]

    def partition(self, kth: int | Sequence[int], axis: int = -1) -> None:
        """Partition in place."""
        self[...] = np.partition(self, kth, axis)

    def conj(self) -> Array:
        """The complex conjugates; for real numbers, the array itself."""
        return elementwise.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def fill(self, value: complex) -> None:
        """Set every element."""
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place. It is always stable."""
        self[...] = sorting.sort(self, axis, kind)

    # Operators

    __getitem__ = indexing.get
    __setitem__ = indexing.assign

    __abs__ = unary(np.absolute)
    __invert__ = unary(np.invert)
    __neg__ = unary(np.negative)
    __pos__ = unary(np.positive)

    __add__, __radd__, __iadd__ = all_three(np.add)
    __sub__, __rsub__, __isub__ = all_three(np.subtract)
    __mul__, __rmul__, __imul__ = all_three(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = all_three(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = all_three(np.floor_divide)
    __mod__, __rmod__, __imod__ = all_three(np.remainder)
    __pow__, __rpow__, __ipow__ = all_three(np.power)
    __pow__ = power(__pow__)
    __and__, __rand__, __iand__ = all_three(np.bitwise_and)
    __or__, __ror__, __ior__ = all_three(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = all_three(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = all_three(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = all_three(np.right_shift)

    __eq__ = equality(np.equal)  # type: ignore[assignment]
    __ne__ = equality(np.not_equal)  # type: ignore[assignment]
    __lt__ = forward(np.less)
    __le__ = forward(np.less_equal)
    __gt__ = forward(np.greater)
    __ge__ = forward(np.greater_equal)

    def __divmod__(self, other: Operand) -> tuple[Array, Array]:
        return np.divmod(self, other)  # type: ignore[return-value]

    def __rdivmod__(self, other: Operand) -> tuple[Array, Array]:
        return np.divmod(other, self)  # type: ignore[return-value]

    def __matmul__(self, other: Operand) -> Array:
        return linear_algebra.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Array:
        return linear_algebra.matmul(other, self)

    def __imatmul__(self, other: Operand) -> Array:
        return linear_algebra.matmul(self, other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        return numpy_protocols.call_function(self, function, kinds, arguments, options)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"api_version is one of {_API_VERSIONS}, not {api_version!r}")
        return sys.modules["cffi_cl.array"]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(elementwise.equal(self, value).any())

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("Array", self.device, self.get(), self._is_scalar())

    def __deepcopy__(self, memo: object) -> Array:
        return elementwise.copy(self)

    # To the host, and to other queues

    def get(self, out: HostArray | None = None) -> HostArray:
        """Wait for the queue, and return the elements as a NumPy array.

        Parameters
        ----------
        out
            An array of the same shape and dtype to fill. By default a new one is made.

        Examples
        --------
        >>> xp.ones(2, np.float32).get()
        array([1., 1.], dtype=float32)
        """
        return transfer.download(self, out)

    def to_device(self, device: Queue, /, *, stream: None = None) -> Array:
        """The array itself if it is on a queue, and else a copy that is.

        Parameters
        ----------
        device
            Any in-order queue. If it has another context, the copy goes through the host and waits.
        stream
            The Array API standard asks for it, and it must be None.

        Examples
        --------
        >>> other = cl.Queue(context)
        >>> xp.ones(2, np.float32).to_device(other).device == other
        True
        """
        return self if device == self.device else transfer.move(self, engine_of(device))

    def item(self, *index: Any) -> Any:
        """Its one element as a Python number, or the one at a flat index or at an index."""
        if not index:
            return self._one().item()
        is_flat = len(index) == 1 and type(index[0]) is not tuple
        return (self.flat if is_flat else self)[index[0] if len(index) == 1 else index].item()

    def tobytes(self) -> bytes:
        """Wait, and return the elements' bytes in C order."""
        return self.get().tobytes()

    def tolist(self) -> Any:
        """Wait, and return the elements as nested lists of Python's numbers."""
        return self.get().tolist()

    def _one(self) -> HostArray:
        if self._form.size != 1:
            cure = "; see any() and all()" if self.size else ""
            raise ValueError(f"an array of shape {self.shape} is not one value{cure}")
        return transfer.one_value(self)

    def __bool__(self) -> bool:
        return bool(self._one())

    def __int__(self) -> int:
        return int(self._one())

    def __float__(self) -> float:
        return float(self._one())

    def __complex__(self) -> complex:
        return complex(self._one())

    def __round__(self, decimals: int | None = None) -> Any:
        number: Any = self._one()[()]
        return round(number, decimals)

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"an array of {self.dtype} and shape {self.shape} is not an index")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        # NumPy lets no array take this one over, and it would apply our strides to a copy.
        if sys._getframe().f_back and sys._getframe(1).f_code.co_name == "as_strided":
            raise TypeError("as_strided would view a copy; use xp.sliding_window_view, or a.get()")
        if copy is False and not self.device.context.shares_host_memory:
            raise ValueError("the array is in the device's memory, and copy=False forbids a copy")
        host = interop.to_host(self) if copy is False else self.get()
        return with_room(lambda: np.asarray(host, dtype, copy=False if copy is False else None))

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU if self.device.context.shares_host_memory else DLPACK_OPENCL

    def __dlpack__(
        self,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        is_shared = self.__dlpack_device__() == DLPACK_CPU
        if dl_device is not None and tuple(dl_device) != DLPACK_CPU:
            raise BufferError(f"an array goes only to the CPU, {DLPACK_CPU}, not to {dl_device}")
        if not is_shared and (copy is False or dl_device is None):
            raise BufferError('this device has memory of its own; ask for a copy with device="cpu"')
        is_copy = copy or not is_shared
        host = self.get() if is_copy else interop.to_host(self)
        # NumPy 2.0 knows no versions.
        options: dict[str, Any] = {"stream": stream, "max_version": max_version}
        capsule = host.__dlpack__(**{k: value for k, value in options.items() if value is not None})
        if is_copy and max_version and max_version[0] >= 1:
            interop.mark_as_copy(capsule)
        return capsule

    def __str__(self) -> str:
        return _as_text(self, as_code=False)

    def __repr__(self) -> str:
        return _as_text(self, as_code=True)


def _as_text(x: Array, as_code: bool) -> str:
    """As NumPy prints it. Of a large array, only the edges that are shown are fetched."""
    if x.device.closed:
        return f"<Array {describe(x.dtype)} {x.shape} of a closed Queue>"
    options = np.get_printoptions()
    edge, is_cut = options["edgeitems"], x.size > options["threshold"]
    shown = x
    for axis in sorted(range(x.ndim) if is_cut else (), key=lambda axis: -x.shape[axis]):
        if (extent := x.shape[axis]) > 2 * edge + 1:
            ends = (slice(edge + 1), slice(extent - edge, None))
            shown = manipulation.concat([shown[along(axis, end)] for end in ends], axis)
    host = shown.get()
    with np.printoptions(threshold=0 if is_cut else options["threshold"]):
        if not as_code:
            return str(host)
        text = np.array2string(host, separator=", ", prefix="Array(")
    shape = f", shape={x.shape}" * (is_cut or not x.size)
    return f"Array({text}{shape}, dtype={describe(x.dtype)})"
