import os
from collections import deque

import pytest

from array_support import skip_where_builds_are_slow
from cffi_cl.array._core.pool import FreeList, MemoryPool
from support import driver

COUNTING = """
    test_one_launch_and_no_build_for_a_new_number
    test_updates_a_stencil_and_reductions_share_a_kernel
    test_a_long_loop_has_few_kernels_and_buffers
    test_blocks_stay_in_the_pool_and_are_freed_with_it
    test_a_broadcast_batch_of_matrices_is_not_copied
    test_an_element_is_copied_only_if_it_outlives_a_write
    test_indices_that_fit_by_construction_are_not_looked_at
    test_repeats_are_looked_for_again_only_after_a_write_or_for_another_axis
    test_indices_and_masks_are_looked_at_again_only_after_a_write
"""


@pytest.fixture(autouse=True)
def _counts_differ_under_the_checker(request):
    """It adds launches, and neither rounds sizes nor replays. A `KernelFault` still fails."""
    is_counting = request.node.originalname in COUNTING.split() or "replay" in request.path.name
    if os.environ.get("CFFI_CL_CHECK") and is_counting:
        request.applymarker(pytest.mark.xfail(raises=(AssertionError, IndexError), strict=False))


@pytest.fixture(autouse=True)
def _no_program_cache(monkeypatch):
    """It would start empty, and filling it makes each of PoCL's builds a third longer."""
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")


@pytest.fixture(autouse=True)
def _other_kernels_only_where_builds_are_quick(request):
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("kind") == "other":
        skip_where_builds_are_slow()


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
