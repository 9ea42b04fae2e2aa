"""Writes the C functions that transform a few numbers in registers."""

import cmath
import functools
import math


def literal(value: float, is_double: bool) -> str:
    return repr(value) + "f" * (not is_double)


def series(power: int, is_double: bool) -> str:
    """In x squared, cos(x) for `power` 0 and sin(x) / x for 1: exact to rounding up to pi / 4."""
    text = ""
    for term in reversed(range(9 if is_double else 6 - power)):
        factor = literal((-1) ** term / math.factorial(2 * term + power), is_double)
        text = f"{factor} + square * ({text})" if text else factor
    return text


@functools.cache
def butterfly(radix: int, is_double: bool) -> str:
    """A function, on one line, that transforms `radix` pairs in place."""
    writer = _Writer(is_double)
    results = writer.transform([writer.named(f"v[{k}]") for k in range(radix)])
    statements = writer.statements + [f"v[{k}] = {name};" for k, name in enumerate(results)]
    return f"XP_INLINE void xp_butterfly{radix}(T *v) {{ {' '.join(statements)} }}"


class _Writer:
    def __init__(self, is_double: bool) -> None:
        self.statements: list[str] = []
        self._number = functools.partial(literal, is_double=is_double)

    def named(self, text: str) -> str:
        name = f"t{len(self.statements)}"
        self.statements.append(f"T {name} = {text};")
        return name

    def transform(self, values: list[str]) -> list[str]:
        """Cooley and Tukey's recursion, down to primes."""
        count = len(values)
        step = next((d for d in (4, 2, 3, 5) if d < count and not count % d), None)
        if step is None:
            return self._prime(values)
        parts = [self.transform(values[start::step]) for start in range(step)]
        results = list(values)
        for k in range(count // step):
            turned = [self._turned(part[k], start * k, count) for start, part in enumerate(parts)]
            results[k :: count // step] = self.transform(turned)
        return results

    def _turned(self, value: str, k: int, n: int) -> str:
        if not k:
            return value
        if 4 * k == n:
            return self.named(f"(T)({value}.y, -{value}.x)")
        root = cmath.exp(-2j * math.pi * k / n)
        pair = f"(T)({self._number(root.real)}, {self._number(root.imag)})"
        return self.named(f"TIMES({value}, {pair})")

    def _prime(self, values: list[str]) -> list[str]:
        """By the definition, in which opposite elements share their cosines and sines."""
        count, first = len(values), values[0]
        if count == 2:
            return [self.named(f"{first} {sign} {values[1]}") for sign in "+-"]
        half = range(1, count // 2 + 1)
        sums, gaps = ([self.named(f"{values[j]} {s} {values[-j]}") for j in half] for s in "+-")
        results = [self.named(" + ".join([first, *sums]))] * count
        for k in half:
            roots = [cmath.exp(2j * math.pi * (j * k % count) / count) for j in half]
            even = self.named(f"{first} + {self._sum([root.real for root in roots], sums)}")
            odd = self._turned(self.named(self._sum([root.imag for root in roots], gaps)), 1, 4)
            results[k], results[-k] = self.named(f"{even} + {odd}"), self.named(f"{even} - {odd}")
        return results

    def _sum(self, factors: list[float], values: list[str]) -> str:
        terms = zip(map(self._number, factors), values, strict=True)
        return " + ".join(f"{factor} * {value}" for factor, value in terms)
