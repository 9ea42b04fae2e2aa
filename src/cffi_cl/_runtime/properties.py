"""One builder for every kind of zero-terminated property list."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self, SupportsIndex, TypeAlias

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._runtime.platform import Platform
from cffi_cl._runtime.wrapper import Wrapper

Item: TypeAlias = SupportsIndex | Wrapper
PropertyValue: TypeAlias = Item | Sequence[Item]
Properties: TypeAlias = Mapping[int, PropertyValue] | Iterable[tuple[int, PropertyValue]] | None


class PropertyList:
    """The keys and values of one of OpenCL's zero-terminated property lists.

    Wherever the library takes `properties=`, a plain dict serves too. This class also builds such a
    list for a call through `raw`. Iteration gives `(key, value)`, with objects as addresses.

    Parameters
    ----------
    ctype
        The C type of the list's items, such as `"cl_queue_properties"`.
    entries
        A dict, or pairs. A key is a `CL_*` constant. A value is an int, an OpenCL object, a cffi
        pointer, or a sequence of those, which becomes a nested list with a 0 of its own.

    Examples
    --------
    >>> listed = cl.PropertyList("cl_queue_properties", {cl.raw.CL_QUEUE_SIZE: 4096})
    >>> listed
    cl_queue_properties[CL_QUEUE_SIZE=0x1000]
    >>> list(listed.to_c())
    [4244, 4096, 0]
    """

    def __init__(self, ctype: str, entries: Properties = None) -> None:
        self.ctype = ctype
        self._entries: dict[int, int | tuple[int, ...]] = {}
        self._keep_alive: list[object] = []
        if entries is None:
            return
        try:
            pairs = [
                (k, v) for k, v in (entries.items() if isinstance(entries, Mapping) else entries)
            ]
        except (TypeError, ValueError):
            raise TypeError(
                "properties are a dict from CL_* constants to values, or a list of such pairs, "
                f"not {entries!r:.60}"
            ) from None
        for key, value in pairs:
            self.add(key, value)

    def add(self, key: int, value: PropertyValue) -> Self:
        """Append a property, and return the list. A zero or repeated key raises `ValueError`."""
        key = self._word(key)
        if not key or key in self._entries:
            problem = "is given twice" if key else "would end the list"
            raise ValueError(f"the key {self._name(key)} {problem}")
        if isinstance(value, Sequence):
            self._entries[key] = tuple(map(self._word, value))
        else:
            self._entries[key] = self._word(value)
        self._keep_alive.append(value)
        return self

    def to_c(self) -> CData:
        """Return the zero-terminated C array, or NULL if the list is empty."""
        if not self._entries:
            return calls.NULL
        flat: list[int] = []
        for key, value in self:
            flat += [key, *value, 0] if isinstance(value, tuple) else [key, value]
        words = [ffi.cast(self.ctype, word) for word in (*flat, 0)]
        return calls.new(f"{self.ctype}[]", words)

    def get(self, key: int) -> int | tuple[int, ...] | None:
        """Return a key's value, or None if the list lacks the key."""
        return self._entries.get(key)

    def _word(self, item: Item) -> int:
        if isinstance(item, Wrapper):
            return calls.address_of(item._handle)
        number = calls.address_of(item) if isinstance(item, ffi.CData) else operator.index(item)
        bits: int = 8 * ffi.sizeof(self.ctype)
        if not -(1 << bits - 1) <= number < 1 << bits:
            raise OverflowError(f"{number} does not fit the {bits} bits of {self.ctype}")
        return number & (1 << bits) - 1

    def _name(self, key: int) -> str:
        from cffi_cl._driver.string_for import GROUPS, string_for  # Only messages need names.

        # The keys of a queue's or sampler's list are mostly named among its queries.
        queries = self.ctype.replace("cl_queue", "cl_command_queue").replace("properties", "info")
        names = [string_for(group)(key) for group in (self.ctype, queries) if group in GROUPS]
        return next((name for name in names if name.startswith("CL_")), hex(key))

    def __iter__(self) -> Iterator[tuple[int, int | tuple[int, ...]]]:
        return iter(self._entries.items())

    def __len__(self) -> int:
        return len(self._entries)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PropertyList):
            return NotImplemented
        return (self.ctype, self._entries) == (other.ctype, other._entries)

    def __repr__(self) -> str:
        def show(value: int | tuple[int, ...]) -> str:
            return f"({', '.join(map(hex, value))})" if isinstance(value, tuple) else hex(value)

        return f"{self.ctype}[{', '.join(f'{self._name(k)}={show(v)}' for k, v in self)}]"


class ContextProperties(PropertyList):
    """The `properties` of a `Context`.

    Parameters
    ----------
    entries
        A dict, or pairs, as in `PropertyList`.
    platform
        A platform, to add as `CL_CONTEXT_PLATFORM`.

    Examples
    --------
    >>> properties = cl.ContextProperties(platform=queue.device.platform)
    >>> cl.Context(queue.device, properties=properties).properties == properties
    True
    """

    def __init__(self, entries: Properties = None, *, platform: Platform | None = None) -> None:
        super().__init__("cl_context_properties", entries)
        if platform is not None:
            if getattr(platform, "_CTYPE", None) != "cl_platform_id":
                raise TypeError(f"platform must be a Platform, not {type(platform).__name__}")
            self.add(c.CL_CONTEXT_PLATFORM, platform)
