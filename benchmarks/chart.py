"""Draws docs/performance.svg from the first table of docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/performance.md"
CHART = PAGE.with_suffix(".svg")
COLOURS = ("#2a6fb0", "#d9822b")
LEFT, WIDTH, ROW, TOP = 330, 400, 34, 50
LOWEST, HIGHEST = 0.5, 256


def draw() -> str:
    table = re.search(r"(?m)(^\|.*\n)+", PAGE.read_text(encoding="utf-8"))
    assert table
    head, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table[0].splitlines())
    bottom = TOP + ROW * len(rows)

    def x(ratio: float) -> float:
        return round(LEFT + WIDTH * math.log(ratio / LOWEST, HIGHEST / LOWEST), 1)

    def text(at: float, y: float, words: str, anchor: str = "start", fill: str = "#222") -> str:
        words = escape(words.replace("`", ""))
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}" fill="{fill}">{words}</text>'

    parts = [text(10, 22, "PyOpenCL's time over ours")]
    parts += [text(LEFT + 170 * k, 22, head[k + 1], fill=fill) for k, fill in enumerate(COLOURS)]
    for tick in (1, 4, 16, 64):
        stroke = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {TOP - 8}V{bottom}" stroke="{stroke}"/>')
        parts.append(text(x(tick), bottom + 16, f"{tick}x", "middle"))
    for number, (name, *cells) in enumerate(rows):
        parts.append(text(LEFT - 10, TOP + ROW * number + 16, name, "end"))
        for k, (cell, fill) in enumerate(zip(cells, COLOURS, strict=True)):
            ratio, y = cell.partition("x")[0], TOP + ROW * number + 13 * k
            start, end = sorted([x(1), x(float(ratio))])
            bar = f'x="{start}" y="{y}" width="{end - start:.1f}" height="11" fill="{fill}"'
            parts += [f"<rect {bar}/>", text(end + 5, y + 10, f"{ratio}x")]
    size = f'viewBox="0 0 {LEFT + WIDTH + 30} {bottom + 26}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([svg, background, *parts, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(draw(), encoding="utf-8")
