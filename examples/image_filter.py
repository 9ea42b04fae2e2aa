"""Blur a PNG with an image and a sampler: `python image_filter.py [in.png [out.png]]`.

Needs Pillow. With no input it draws a picture, and reads that back from a PNG file.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import cffi_cl as cl

SOURCE = """
kernel void blur(write_only image2d_t out, read_only image2d_t picture, sampler_t edges) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 sum = 0;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
            sum += read_imagef(picture, edges, at + (int2)(x, y));
    write_imagef(out, at, sum / 9);
}"""


def blur(path: Path) -> np.ndarray:
    with Image.open(path) as file:
        pixels = np.asarray(file.convert("RGB"))
    queue = cl.Queue()
    context = queue.context
    picture = cl.Image.copy_of(context, pixels)
    out = cl.Image(context, picture.shape, picture.dtype)
    edges = cl.Sampler(context, addressing="clamp_to_edge")
    cl.Program(context, SOURCE)["blur"](queue, out, picture, edges, global_size=out.global_size)
    blurred = out.read(queue)

    padded = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    np.testing.assert_allclose(blurred, windows.mean(axis=(-2, -1)), atol=0.6)
    print(f"blurred {out.width} x {out.height} pixels; matches NumPy")
    return blurred


with tempfile.TemporaryDirectory() as folder:
    source = Path(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/drawn.png")
    if len(sys.argv) == 1:
        bands = [Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), q) for q in (10, 30, 90)]
        Image.merge("RGB", bands).save(source)
    result = blur(source)
if len(sys.argv) > 2:
    Image.fromarray(result).save(sys.argv[2])
