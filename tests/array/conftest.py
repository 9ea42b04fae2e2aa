from collections import deque

import pytest

from cffi_cl.array._core.pool import FreeList, MemoryPool
from support import driver


@pytest.fixture(autouse=True)
def _no_program_cache(monkeypatch):
    """It would start empty, and filling it makes each of PoCL's builds a third longer."""
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")


@pytest.fixture(autouse=True)
def _clean_under_oclgrind(request, monkeypatch, capfd):
    """Oclgrind reports races and accesses out of bounds on stderr."""
    if driver() != "Oclgrind":
        yield
        return
    monkeypatch.setenv("OCLGRIND_DATA_RACES", "1")
    if "test_memory" not in request.node.nodeid:
        # Blocks of the exact size, so that rounding up hides no overrun.
        nothing = deque(maxlen=0)
        exact = lambda _, nbytes: FreeList(nbytes, nothing.pop, nothing.append)  # noqa: E731
        monkeypatch.setattr(MemoryPool, "_free_list", exact)
    yield
    report = capfd.readouterr().err
    assert "Kernel: " not in report, report[:2000]
