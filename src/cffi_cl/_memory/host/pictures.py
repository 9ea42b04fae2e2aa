"""Pillow's pictures as an image's pixels. NumPy sees their stored numbers, whatever those mean."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from cffi_cl._memory.image_layout import channel_names

# The mode that holds the same colours without loss: if they are opaque, and if they are not.
_PLAIN_MODES = {
    "1": ("L", "LA"),
    "L": ("L", "LA"),
    "LA": ("LA", "LA"),
    "P": ("RGB", "RGBA"),
    "PA": ("RGBA", "RGBA"),
    "RGB": ("RGB", "RGBA"),
    "RGBA": ("RGBA", "RGBA"),
    "RGBX": ("RGBA", "RGBA"),
}
_WITHOUT_PREMULTIPLYING = {"La": "LA", "RGBa": "RGBA"}


def pixels_of(host: object, order: int | None) -> object:
    """A picture's colours, in a channel order. Any other data is left as it is."""
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not isinstance(host, pillow.Image):
        return host
    picture = _plain(host)
    pixels = np.asarray(picture)
    if order is None or not picture.mode.startswith("RGB"):
        return pixels
    names = [name for name in channel_names(order) if name in picture.mode]
    # An order of other channels is refused later, by the pixels' shape.
    is_same_set = sorted(names) == sorted(picture.mode)
    return pixels[..., [picture.mode.index(name) for name in names]] if is_same_set else pixels


def _plain(picture: Any) -> Any:
    picture.load()  # A file's mode and palette are final only then.
    mode = picture.mode
    has_alpha = "transparency" in picture.info or (
        mode == "P" and picture.palette is not None and picture.palette.mode == "RGBA"
    )
    if mode in _PLAIN_MODES:
        plain = _PLAIN_MODES[mode][has_alpha]
        return picture if plain == mode else picture.convert(plain)
    if len(picture.getbands()) > 1:
        plain = _WITHOUT_PREMULTIPLYING.get(mode, "RGB")
        raise ValueError(
            f"a kernel would take the channels of a picture in mode {mode} for {plain}. Pass "
            f"picture.convert({plain!r}) for its colours, or np.asarray(picture) for its numbers."
        )
    if has_alpha:
        raise ValueError(
            f"the transparency of a picture in mode {mode} would be lost. "
            "Pass np.asarray(picture) for its numbers alone."
        )
    return picture
