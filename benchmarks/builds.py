"""Builds of a folder's kernels, first ever and cached, each in a new process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cffi_cl as cl
from benchmarks.harness import OURS, PEER, Bench, Row

_TIMED = """
import json, os, sys, time, warnings
warnings.simplefilter("ignore")
{start}
def clocks():  # PoCL runs a linker.
    return time.perf_counter(), time.process_time() + sum(os.times()[2:4])
def timed(text, options):
    before = clocks()
    try:
        {build}
    except cl.Error:
        return None
    return [end - start for start, end in zip(before, clocks())]
timed("kernel void load_the_compiler(int n) {{}} kernel void too(int n) {{}}", [])
times = {{}}
for path in sys.argv[1:]:
    with open(path, encoding="utf-8", errors="replace") as file:
        times[path] = timed(file.read(), ["-I", os.path.dirname(path)])
print(json.dumps(times))
"""
_CODE = {
    OURS: _TIMED.format(
        start="import cffi_cl as cl; context = cl.Context()",
        build="program = cl.Program(context, text, options=options); [program[n] for n in program]",
    ),
    PEER: _TIMED.format(
        start="import pyopencl as cl; context = cl.Context([next(d for p in cl.get_platforms() "
        "for d in p.get_devices() if d.name == os.environ['DEVICE_NAME'])])",
        build="cl.Program(context, text).build(options).all_kernels()",
    ),
}
_CACHES = (
    "CFFI_CL_CACHE_DIR",
    "XDG_CACHE_HOME",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
)
_TARGETS = {"first": 0.85, "cached": 1}
_LEAST_FOR_ONE = 0.6
_WALL, _CPU = range(2)

Times = dict[str, list[float] | None]
"""By path, the wall time and the CPU time; None if it did not build."""


def run(bench: Bench) -> None:
    if not bench.kernels:
        print("Give a folder of .cl files with --kernels.")
        return
    paths = [
        str(p) for p in sorted(Path(bench.kernels).resolve().rglob("*.cl")) if bench.wants(p.name)
    ]
    platform = bench.device.platform
    position = f"{cl.platforms().index(platform)}:{platform.devices().index(bench.device)}"
    environment = {**os.environ, "CFFI_CL_DEVICE": position, "DEVICE_NAME": bench.device.name}
    runs: dict[tuple[str, str], list[Times]] = {(s, who): [] for s in _TARGETS for who in _CODE}
    for _ in range(bench.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            for stage, who in runs:
                caches = {name: os.path.join(scratch, who, name) for name in _CACHES}
                for cache in caches.values():  # A driver may not make its own.
                    os.makedirs(cache, 0o700, exist_ok=True)
                command = [sys.executable, "-c", _CODE[who], *paths]
                output = subprocess.check_output(command, env=environment | caches)
                runs[stage, who].append(json.loads(output.splitlines()[-1]))
    for path in list(paths):
        if failed := {who for (_, who), rounds in runs.items() if not all(t[path] for t in rounds)}:
            print(f"{path} is left out: it did not build with {' or '.join(sorted(failed))}")
            paths.remove(path)

    def seconds(stage: str, some: list[str], clock: int) -> dict[str, float]:
        return {
            who: statistics.median(
                sum(spent[clock] for path in some if (spent := times[path]))
                for times in runs[stage, who]
            )
            for who in _CODE
        }

    def report(name: str, stage: str, some: list[str], clock: int, target: float) -> None:
        targets = {PEER: target} if target else {}
        bench.rows.append(Row(f"{stage}: {name}", seconds(stage, some, clock), targets))
        print(bench.rows[-1])

    def cpu_ratio(path: str) -> float:
        spent = seconds("first", [path], _CPU)
        return spent[PEER] / max(spent[OURS], 1e-9)  # A coarse clock may give 0.

    if not paths:
        return
    names = {path: os.path.relpath(path, Path(bench.kernels).resolve()) for path in paths}
    for path in paths:
        report(names[path], "first", [path], _WALL, _LEAST_FOR_ONE)
    worst = min(paths, key=cpu_ratio)
    report(f"the worst, CPU time, {names[worst]}", "first", [worst], _CPU, 0)
    for stage, target in _TARGETS.items():
        report(f"all {len(paths)}", stage, paths, _WALL, target)
        report(f"all {len(paths)}, CPU time", stage, paths, _CPU, 0)
