import io
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl._program.build import cache
from cffi_cl._tuning import bench
from cffi_cl._tuning.comparison import difference
from cffi_cl._tuning.space import proposed_sizes
from support import driver, needs, on_both_kinds, shared_between_tests, supported

SOURCE = """
kernel void add(global float *x, global const float *y, int count) {
    #if STEP == 0
    #error no step
    #endif
    if (get_global_id(0) < count) x[get_global_id(0)] += STEP * y[get_global_id(0)];
}
kernel void total(global int *sums, local int *part) {
    part[get_local_id(0)] = get_global_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    int sum = 0;
    for (int i = 0; i < get_local_size(0); i++) sum += part[i];
    if (!get_local_id(0)) sums[get_group_id(0)] = sum;
}
kernel void tell(global int *x, global int *size) { *x = 1; *size = get_local_size(0); }
"""
START = np.arange(16, dtype=np.float32)


@shared_between_tests
def program_for(context):
    return cl.Program(context, SOURCE, defines={"STEP": 1})


@pytest.fixture(autouse=True)
def _nothing_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", str(tmp_path))


@pytest.fixture
def x(context):
    return cl.Buffer.copy_of(context, START)


def tune_add(queue, x, count=16, **options):
    ones = cl.Buffer.copy_of(queue.context, np.ones(16, np.float32))
    options = {"global_size": 16, "local_size": [4, 8], "seconds": 100} | options
    return cl.tune(program_for(queue.context)["add"], queue, x, ones, count=count, **options)


def statuses(best):
    return [trial.status if not trial.timing else "ran" for trial in best.trials]


def test_the_shortest_call_tries_the_drivers_choice_first(queue, x):
    best = tune_add(queue, x, local_size=None)
    assert [trial.setting.local_size for trial in best.trials] == [None, 8, 16]
    assert x.read(queue).tolist() == START.tolist()
    best(queue)
    assert x.read(queue).tolist() == (START + 1).tolist()
    assert (queue.device.name in str(best), "baseline" in best.table()) == (True, True)


def test_what_does_not_build_fit_or_agree_is_passed_over(queue, x):
    best = tune_add(queue, x, defines={"STEP": [0, 1, 2]}, local_size=[5, 8])
    assert statuses(best) == ["skipped", "skipped", "skipped", "ran", "skipped", "wrong"]
    assert (best.setting.STEP, best.local_size, best.global_size) == (1, 8, 16)
    for reason in ("error: no step", "does not divide", "x[0] is 2.0, not 1.0 (16 of 16 differ)"):
        assert reason in best.table()


def test_a_reference_decides_and_has_a_tolerance(queue, x):
    options = {"defines": {"STEP": [1, 2]}, "local_size": 8}
    assert statuses(tune_add(queue, x, reference=START + 2, **options)) == ["wrong", "ran"]
    assert statuses(tune_add(queue, x, reference={"x": START}, atol=1.5, **options))[0] == "ran"
    with pytest.raises(ValueError, match=r"(?s)no setting of add\(\) works.*is 1.0, not 0.0"):
        tune_add(queue, x, reference=START, **options)
    with pytest.raises(ValueError, match="Those are: x"):
        tune_add(queue, x, reference={"y": START})
    with pytest.raises(ValueError, match=r"reference \(3,\)"):
        tune_add(queue, x, reference=[1, 2, 3])
    assert x.read(queue).tolist() == START.tolist()


def test_sizes_follow_the_defines_and_are_padded(queue, x):
    best = tune_add(
        queue,
        x,
        count=13,
        defines={"STEP": [1, 2]},
        where=lambda s: s.STEP == 2,
        local_size=lambda s: 4 * s.STEP,
        global_size=lambda s: 13,
        pad=True,
    )
    assert (len(best.trials), best.local_size, best.global_size) == (1, 8, 16)
    best(queue)
    assert (x.read(queue) - START).tolist() == [2] * 13 + [0] * 3


def test_arguments_may_depend_on_the_setting(queue):
    total = program_for(queue.context)["total"]
    arguments = {
        "sums": lambda s: xp.zeros(16 // s.local_size, np.int32, device=queue),
        "part": lambda s: cl.LocalMemory(4 << 30 if s.local_size == 16 else s.local_size, np.int32),
        "global_size": 16,
    }
    best = cl.tune(total, queue, **arguments, accept=lambda got: got["sums"].sum() == 120)
    assert (statuses(best), "bytes of local memory" in best.table()) == (["ran", "skipped"], True)
    with pytest.raises(ValueError, match="reference= or accept="):
        cl.tune(total, queue, **arguments)
    with pytest.raises(TypeError, match="List the sizes"):
        cl.tune(total, queue, **arguments | {"part": cl.LocalMemory(64)})


def test_only_what_the_reference_names_is_compared(queue):
    tell = program_for(queue.context)["tell"]
    outputs = [cl.Buffer.copy_of(queue.context, np.zeros(1, np.int32)).view(None) for _ in "xs"]
    options = {"global_size": lambda s: s.local_size, "local_size": [1, 2], "seconds": 100}
    assert "size[0] is 2, not 1" in cl.tune(tell, queue, *outputs, **options).table()
    assert statuses(cl.tune(tell, queue, *outputs, reference={"x": 1}, **options)) == ["ran"] * 2
    tell(queue, *outputs, global_size=1, local_size=1)
    with pytest.warns(UserWarning, match="left x, size unchanged") as caught:
        cl.tune(tell, queue, *outputs, **options | {"local_size": 1})
    assert caught[0].filename == __file__


@on_both_kinds
@pytest.mark.parametrize("kind", ["wrapped", "array", "slice", "shared"])
def test_every_kind_of_memory_is_restored(queue, kind):
    host = START.copy()
    if kind == "shared":
        host = x = supported(cl.svm_empty, queue.context, 16, np.float32, fine=False)
        host[:] = START
    elif kind == "wrapped":
        x = cl.Buffer.wrap(queue.context, host)
    elif kind == "array":
        x = xp.asarray(START, device=queue, copy=True)
    else:
        x = cl.Buffer.copy_of(queue.context, np.tile(START, 512))[4096:4112]
    tune_add(queue, x, reference=START + 1)(queue)
    queue.finish()
    got = x.get() if kind == "array" else x.read(queue) if kind == "slice" else host
    assert got.tolist() == (START + 1).tolist()


def test_an_image_is_restored_and_compared(queue):
    image = supported(cl.Image.copy_of, queue.context, np.zeros((2, 4, 4), np.float32))
    source = """kernel void paint(write_only image2d_t out) {
        write_imagef(out, (int2)(get_global_id(0), get_global_id(1)), get_local_size(1)); }"""
    paint = cl.Program(queue.context, source)["paint"]
    sizes = [(2, 1), (2, 2)]
    best = cl.tune(paint, queue, image, global_size=(4, 2), local_size=sizes, seconds=100)
    assert (statuses(best), image.read(queue).any()) == (["ran", "wrong"], False)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("method", ["read", "restore"])
def test_the_arguments_are_restored_after_an_interruption(queue, x, monkeypatch, error, method):
    real, calls = getattr(bench.SavedMemory, method), []

    def failing(self):
        calls.append(1)
        if len(calls) == 2:  # The kernel has run, and its results are still there.
            raise error
        return real(self)

    monkeypatch.setattr(bench.SavedMemory, method, failing)
    with pytest.raises(error):
        tune_add(queue, x)
    assert x.read(queue).tolist() == START.tolist()
    assert tune_add(queue, x).is_remembered is False


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(queue, x, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    tune_add(queue, x, cache=False)
    assert stream.getvalue() == ""
    stream.isatty = lambda: True
    tune_add(queue, x, cache=False)
    assert "\rtuning add: 1 of 2 settings" in stream.getvalue()
    assert stream.getvalue().endswith(" \r")


def test_the_choice_is_remembered_for_the_same_problem_only(queue, x):
    needs(driver() != "Oclgrind", "a program cache")
    assert not tune_add(queue, x, seconds=0).is_remembered
    assert tune_add(queue, x, seconds=0).is_remembered
    first, again = tune_add(queue, x), tune_add(queue, x, seconds=200)
    assert (first.is_remembered, again.is_remembered) == (False, True)
    assert (again.table(), again.local_size) == (first.table(), first.local_size)
    for other in ({"count": 15}, {"global_size": 8}, {"local_size": [8, 4]}, {"cache": False}):
        assert not tune_add(queue, x, **other).is_remembered
    options = {"defines": {"STEP": [1, 2]}, "local_size": 8}
    found = [tune_add(queue, x, reference=START + step, **options) for step in (1, 1, 2)]
    assert [(b.setting.STEP, b.is_remembered) for b in found] == [(1, False), (1, True), (2, False)]


def test_a_changed_header_means_a_new_search(queue, x, tmp_path):
    needs(driver() != "Oclgrind", "a program cache")
    source, found = '#include "step.h"\nkernel void add(global float *x) { *x += STEP; }', []
    for step in (1, 1, 2):
        (tmp_path / "step.h").write_text(f"#define STEP {step}\n")
        add = cl.Program(queue.context, source, include_dirs=tmp_path)["add"]
        found.append(cl.tune(add, queue, x, global_size=1, local_size=1).is_remembered)
    assert found == [False, True, False]


def test_a_damaged_or_contested_entry_costs_only_a_search(queue, x):
    needs(driver() != "Oclgrind", "a program cache")

    def rival():
        tune_add(cl.Queue(queue.context), cl.Buffer.copy_of(queue.context, START))

    program_for(queue.context)
    for thread in (threads := [threading.Thread(target=rival) for _ in range(3)]):
        thread.start()
    for thread in threads:
        thread.join()
    (path,) = Path(cache.folder()).glob("*.tuned*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole.replace(b'"best"', b'"bust"')):
        path.write_bytes(damaged)
        assert [tune_add(queue, x).is_remembered for _ in "12"] == [False, True]


def test_mistakes_are_named(queue, x):
    with pytest.raises(AttributeError, match="has local_size, not TILE"):
        tune_add(queue, x, global_size=lambda s: s.TILE)
    with pytest.raises(ValueError, match="no setting to try"):
        tune_add(queue, x, local_size=[])
    with pytest.raises(TypeError, match="argument 1"):
        tune_add(queue, START)
    with pytest.raises(TypeError, match="first takes a kernel"):
        cl.tune(queue, queue, global_size=1)


def test_proposed_sizes_divide_the_global_size_unless_it_is_padded(device):
    assert proposed_sizes(device, 100, False) == [10, 25, 50, 100]
    assert proposed_sizes(device, 100, True) == [8, 16, 32, 64, 128]
    assert proposed_sizes(device, (4, 3), False) == [(4, 3)]


@pytest.mark.any_driver
def test_reals_are_compared_with_a_tolerance_and_integers_exactly():
    def differs(got, expected, dtype):
        return difference("x", np.array(got, dtype), np.array(expected, dtype), None, None)

    assert not differs([1e-5, 1.00001, 1, np.nan, np.inf], [0, 1, 1, np.nan, np.inf], "f4")
    assert differs([1, 1.00001], [1, 1], "f8").startswith("x[1] is 1.00001")
    assert differs([1, 1, np.nan], [1, 1, 1], "f4")
    assert differs([1, 2, 3e38], [1, 1, 3e38], "f4")
    assert differs([10**9], [10**9 + 1], "i4")
    assert differs([(1, 2)], [(1.00001, 3)], [("a", "f4"), ("b", "i4")]).startswith("x.b[0]")


def test_the_checker_sees_every_setting_and_its_times_are_not_remembered(queue, x, monkeypatch):
    tune_add(queue, x)
    monkeypatch.setenv("CFFI_CL_CHECK", "1")
    checked = cl.Queue(device=queue.device)
    x = cl.Buffer.copy_of(checked.context, START)
    assert not tune_add(checked, x).is_remembered
    with pytest.raises(cl.KernelFault, match="past the end of `x`") as caught:
        tune_add(checked, x, count=99, local_size=[4, 6], pad=True)
    assert "local_size=6" in caught.value.__notes__[0]
    np.testing.assert_array_equal(x.read(checked), START)


@pytest.mark.any_driver
def test_the_padding_of_a_struct_is_not_compared():
    dtype = cl.struct_dtype("Body", {"at": ("float3", 2), "spin": "float4"})
    got, expected = np.zeros(3, dtype), np.zeros(3, dtype)
    got["at"][..., 3] = 1
    assert not difference("x", got, expected, None, None)
    got["spin"][2, 3] = 1
    assert difference("x", got, expected, None, None).startswith("x.spin[2, 3] is 1.0")
    with pytest.raises(TypeError, match="its reference of float64"):
        difference("x", got, np.zeros(3), None, None)
