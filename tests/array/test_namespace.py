import inspect

import numpy as np

import cffi_cl.array as xp
from cffi_cl.array._core import engine


def test_dir_shows_only_the_public_names():
    shown = [name for name in dir(xp) if not name.startswith("__")]
    assert shown == sorted(xp.__all__)
    assert all(dir(part) == sorted(part.__all__) for part in (xp.fft, xp.linalg, xp.random))
    assert [name for name in shown if inspect.ismodule(getattr(xp, name))] == [
        "fft",
        "lib",
        "linalg",
        "random",
    ]
    assert not [name for name in shown if name.startswith("_")]


def test_an_array_keeps_its_plans_while_other_shapes_pass_through_the_cache(queue, monkeypatch):
    monkeypatch.setattr(engine, "_MOST_ENTRIES", 4)
    first = xp.empty(3, np.int32, device=queue)
    for size in range(4, 20):
        xp.empty(size, np.int32, device=queue)
    assert len(first._engine._forms) <= 4
    assert xp.empty(3, np.int32, device=queue)._form is first._form
