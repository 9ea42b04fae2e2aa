"""Einstein's summation, as a series of matrix products."""

from __future__ import annotations

import collections
import itertools
import math
import operator
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import view
from cffi_cl.array._core.layout import broadcast_shapes
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._functions.views import permute_dims
from cffi_cl.array._numpy.operands import arrays_of, common_dtype
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["einsum"]


class _Term(NamedTuple):
    array: Array
    labels: Sequence[int]
    """One for each axis. Those that "..." stands for are negative."""


def einsum(
    *operands: Any, out: Array | None = None, dtype: DTypeLike | None = None, optimize: Any = False
) -> Array:
    """Sums of products over labelled axes; whatever `optimize` is, small results come first."""
    arrays, inputs, output = _parsed(operands)
    terms = [_Term(x, _expanded(labels, x.ndim)) for x, labels in zip(arrays, inputs, strict=True)]
    wanted = _output(terms, output)
    sizes: dict[int, int] = {}
    for x, labels in terms:
        for label, extent in zip(labels, x.shape, strict=True):
            (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (extent,))
    common = common_dtype(*arrays) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(x.dtype, common) for x in arrays if dtype is not None):
        raise TypeError(f"not every operand converts to {common} without loss")
    terms = [_diagonal(x.astype(common, copy=False), labels, sizes) for x, labels in terms]

    def kept(pair: Sequence[int]) -> set[int]:
        others = [term.labels for at, term in enumerate(terms) if at not in pair]
        return {*wanted, *itertools.chain(*others)}

    def size(pair: Sequence[int]) -> int:
        labels = {label for at in pair for label in terms[at].labels}
        return math.prod([sizes[label] for label in labels & kept(pair)])

    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=size)
        product = _contracted(terms[pair[0]], terms[pair[1]], kept(pair), sizes)
        terms = [term for at, term in enumerate(terms) if at not in pair] + [product]
    x, labels = _summed(terms[0], set(wanted))
    result = permute_dims(x, [labels.index(label) for label in wanted])
    if not wanted:
        result = result[()]
    elif len(arrays) > 1 or x is not terms[0].array:  # Otherwise it is a view, as in NumPy.
        result = transfer.contiguous(result)
    return deliver(result, out)


def _parsed(operands: Sequence[Any]) -> tuple[list[Array], list[Any], Any]:
    """The arrays, a list of labels for each, and that of the result if there is one."""
    if not operands or not isinstance(operands[0], str):
        output = operands[-1] if len(operands) % 2 else None
        given, inputs = operands[:-1:2], list(operands[1::2])
    else:
        left, arrow, right = operands[0].replace(" ", "").partition("->")
        output = _letters(right) if arrow else None
        given, inputs = operands[1:], [_letters(part) for part in left.split(",")]
    if not 0 < len(given) == len(inputs):
        raise ValueError(f"there are {len(given)} operands, and labels for {len(inputs)}")
    return arrays_of(*given), inputs, output


def _letters(text: str) -> list[Any]:
    if not re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text):
        raise ValueError(f'labels are letters, with one "..." at most, not {text!r}')
    return [... if letter == "." else ord(letter) for letter in text.replace("...", ".")]


def _expanded(labels: Sequence[Any], ndim: int) -> list[int]:
    named = [operator.index(label) for label in labels if label is not ...]
    extra, dots = ndim - len(named), len(labels) - len(named)
    if extra < 0 or dots > 1 or (extra and not dots) or min(named, default=0) < 0:
        raise ValueError(f"{len(named)} labels, none negative, do not describe {ndim} axes")
    place = list(labels).index(...) if dots else 0
    return [*named[:place], *range(-extra, 0), *named[place:]]


def _output(terms: Sequence[_Term], given: Sequence[Any] | None) -> list[int]:
    uses = collections.Counter(label for term in terms for label in term.labels)
    if given is None:
        return sorted(label for label, count in uses.items() if count == 1 or label < 0)
    ndim = sum(label < 0 for label in uses) + sum(label is not ... for label in given)
    labels = _expanded(given, ndim)
    if len(set(labels)) < len(labels) or not uses.keys() >= set(labels):
        raise ValueError("each label of the result must be there once, and be an operand's too")
    return labels


def _diagonal(x: Array, labels: Sequence[int], sizes: dict[int, int]) -> _Term:
    """A view with one axis for each label, and none of those that broadcast."""
    strides: dict[int, int] = {}
    for label, extent, stride in zip(labels, x.shape, x._form.strides, strict=True):
        if extent != x.shape[labels.index(label)]:
            raise ValueError(f"axes with one label must have one size, and the shape is {x.shape}")
        if extent == sizes[label]:
            strides[label] = strides.get(label, 0) + stride
    shape = tuple(sizes[label] for label in strides)
    return _Term(view(x, shape, tuple(strides.values())), list(strides))


def _summed(term: _Term, kept: set[int]) -> _Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    return _Term(x.sum(axes, x.dtype), [k for k in labels if k in kept]) if axes else term


def _contracted(left: _Term, right: _Term, kept: set[int], sizes: dict[int, int]) -> _Term:
    left, right = _summed(left, kept | {*right.labels}), _summed(right, kept | {*left.labels})
    shared = [label for label in left.labels if label in right.labels]
    batch, inner = [k for k in shared if k in kept], [k for k in shared if k not in kept]
    rows, columns = ([k for k in term.labels if k not in shared] for term in (left, right))

    def matrices(term: _Term, *groups: list[int]) -> Array:
        order = [term.labels.index(label) for label in itertools.chain(batch, *groups)]
        extents = [math.prod([sizes[label] for label in group]) for group in groups]
        return permute_dims(term.array, order).reshape([sizes[k] for k in batch] + extents)

    a, b = matrices(left, rows, inner), matrices(right, inner, columns)
    labels = batch + rows + columns
    return _Term((a @ b if inner else a * b).reshape([sizes[k] for k in labels]), labels)
