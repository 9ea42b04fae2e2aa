"""Splits a module into instructions and checks every one of them, in linear time.

Most instructions are only ids, which NumPy checks all at once. The others are decoded, but only
once for each different set of words after their leading ids.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._generated.spirv_grammar import INSTRUCTIONS
from cffi_cl.spirv.decoding import OPCODES, Decoder, Instruction, ParseError

if TYPE_CHECKING:
    from numpy.typing import NDArray

SIZE_LIMIT = 256 << 20
MAGIC = 0x07230203
HEADER_WORDS = 5

_PLAIN_IDS = ("IdResultType", "IdResult", "IdRef", "IdMemorySemantics", "PairIdRefIdRef")
_LONGEST = 0xFFFF


@functools.cache
def _shapes() -> NDArray[Any]:
    """By opcode: the fewest operands, how many leading ones are ids, and the result's place."""
    shapes = np.zeros((3, 1 << 16), np.int32)
    for opcode, (_, operands) in INSTRUCTIONS.items():
        kinds = [kind for kind, _ in operands]
        leading = next((i for i, kind in enumerate(kinds) if kind not in _PLAIN_IDS), len(kinds))
        repeats = any(quantifier == "*" for _, quantifier in operands[:leading])
        required = sum(not quantifier for _, quantifier in operands)
        result = kinds.index("IdResult") + 1 if "IdResult" in kinds else 0
        shapes[:, opcode] = required, _LONGEST if repeats else leading, result
    return shapes


class Binary:
    def __init__(self, data: object) -> None:
        self.array = _words_of(data)
        self.words = self.array.data
        self.offsets = np.array(_split(self.words), np.int32)
        first = self.array[self.offsets]
        self.opcodes = (first & 0xFFFF).astype(np.int32)
        counts = (first >> 16).astype(np.int32) - 1
        required, leading, result = _shapes()[:, self.opcodes]
        self.decoder = Decoder(self.words, {})
        for offset in self.offsets[counts < required][:1].tolist():
            raise ParseError(
                f"{INSTRUCTIONS[self.words[offset] & 0xFFFF][0][0]} lacks operands", offset
            )
        self._define(result, counts)
        self._check_ids(np.minimum(leading, counts))
        self._check_the_rest(leading, counts)

    def find(self, *names: str) -> Iterator[Instruction]:
        """The instructions of some opcodes, decoded, in order."""
        return map(self.decoder.decode, self.offsets_of(*names))

    def offsets_of(self, *names: str) -> list[int]:
        chosen = np.isin(self.opcodes, [OPCODES[name] for name in names])
        return list(self.offsets[chosen].tolist())

    def _define(self, result: NDArray[Any], counts: NDArray[Any]) -> None:
        offsets = self.offsets[result > 0]
        ids = self.array[offsets + result[result > 0]]
        for index in np.flatnonzero((ids == 0) | (ids >= self.words[3]))[:1]:
            raise ParseError(f"id {ids[index]} is outside the module's bound", int(offsets[index]))
        definitions = self.decoder.definitions
        definitions.update(zip(ids.tolist(), offsets.tolist(), strict=True))
        if len(definitions) < len(ids):
            pairs = zip(ids.tolist(), offsets.tolist(), strict=True)
            twice = next(identifier for identifier, at in pairs if definitions[identifier] != at)
            raise ParseError(f"id {twice} is defined twice", definitions[twice])
        # An instruction newer than the grammar may define either of its first two words.
        is_new = ~np.isin(self.opcodes, list(INSTRUCTIONS))
        for offset, count in zip(
            self.offsets[is_new].tolist(), counts[is_new].tolist(), strict=True
        ):
            for word in self.words[offset + 1 : offset + 1 + min(count, 2)]:
                definitions.setdefault(word, offset)

    def _check_ids(self, id_counts: NDArray[Any]) -> None:
        edges = np.zeros(len(self.array) + 2, np.int8)
        edges[self.offsets + 1] += 1
        edges[self.offsets + 1 + id_counts] -= 1
        places = np.flatnonzero(edges.cumsum(dtype=np.int8))
        known = np.fromiter(self.decoder.definitions, np.uint32)
        for at in places[~np.isin(self.array[places], known)][:1].tolist():
            raise ParseError(f"id {self.words[at]} is never defined; is the module cut short?", at)

    def _check_the_rest(self, leading: NDArray[Any], counts: NDArray[Any]) -> None:
        has_more = counts > leading
        offsets = self.offsets[has_more]
        # What follows the leading ids of these depends on those ids.
        depends = [OPCODES[name] for name in ("OpConstant", "OpSpecConstant", "OpSwitch")]
        opcodes = self.opcodes[has_more]
        starts = offsets + 1 + np.where(np.isin(opcodes, depends), 0, leading[has_more])
        ends = offsets + 1 + counts[has_more]
        seen = set()
        words, decode = self.words, self.decoder.decode
        for offset, start, end in zip(
            offsets.tolist(), starts.tolist(), ends.tolist(), strict=True
        ):
            key = (words[offset], words[start:end].tobytes())
            if key not in seen:
                seen.add(key)
                decode(offset)


def _words_of(data: Any) -> NDArray[Any]:
    """A copy in the host's byte order."""
    try:
        view = memoryview(data)
    except TypeError:
        raise TypeError(f"a SPIR-V module is bytes, not {type(data).__name__}") from None
    if view.nbytes > SIZE_LIMIT:
        raise ParseError(f"{view.nbytes} bytes is above the limit of {SIZE_LIMIT >> 20} MiB", 0)
    words = np.frombuffer(view.tobytes(), np.uint32, view.nbytes // 4)
    if not len(words) or MAGIC not in (words[0], words[0].byteswap()):
        raise ParseError("this is not SPIR-V: there is no magic number", 0)
    if view.nbytes % 4 or len(words) < HEADER_WORDS:
        raise ParseError("the module is cut short", len(words))
    return words if words[0] == MAGIC else words.byteswap()


def _split(words: memoryview) -> list[int]:
    offsets = []
    at, end = HEADER_WORDS, len(words)
    while at < end:
        offsets.append(at)
        count = words[at] >> 16
        if not count:
            raise ParseError("an instruction has a length of 0", at)
        at += count
    if at > end:
        raise ParseError("the module is cut short, inside the instruction", offsets[-1])
    return offsets
