"""Makes, in this process, the arrays, generators and snippet kernels that a pickle describes."""

import itertools
from typing import Any

from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._runtime.queue import Queue
from cffi_cl.array import _snippets as kernels
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._object.array_object import Array
from cffi_cl.array.random import Generator


def array(queue: Queue, host: HostArray, is_scalar: bool) -> Array:
    made = asarray(host, device=queue)
    return made[()] if is_scalar else made


def generator(queue: Queue, seed: int, draws: int) -> Generator:
    made = Generator(seed, device=queue)
    made._draws = itertools.count(draws)
    return made


def snippets(kind: str, text: str, options: dict[str, Any]) -> object:
    return getattr(kernels, kind)(text, **options)
