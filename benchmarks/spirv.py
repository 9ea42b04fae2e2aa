"""Reflecting large SPIR-V modules, beside spirv-dis and the driver's build."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import cffi_cl as cl
from benchmarks.harness import OURS, Bench, Contender, repeated
from cffi_cl import spirv

_KERNEL = """
kernel void k{0}(global float *x, global const int *pick, float a, local float *tile) {{
    size_t i = get_global_id(0);
    float sum = {0}.5f;
    for (int j = 0; j < pick[i]; j++) {{
        tile[get_local_id(0)] = x[pick[i + j]] * a + sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        sum += pick[j] & {0} ? sqrt(tile[j]) : fma(sum, a, x[j] / {0}.25f);
    }}
    x[i] = sum;
}}"""
_KERNELS_PER_MB = 540


def run(bench: Bench) -> None:
    if not all(map(shutil.which, ("clang-15", "llvm-spirv-15", "spirv-dis"))):
        print("needs clang-15, llvm-spirv-15 and spirv-dis")
        return
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (1, 10):
            path = _compile(Path(folder), megabytes * _KERNELS_PER_MB)
            _compare(bench, path, with_driver=megabytes == 1)


def _compile(folder: Path, kernels: int) -> Path:
    (folder / "k.cl").write_text("".join(map(_KERNEL.format, range(kernels))))
    clang = "clang-15 -c -target spir64 -cl-std=CL1.2 -emit-llvm -O1 -cl-kernel-arg-info k.cl"
    subprocess.run(clang.split(), cwd=folder, check=True)
    subprocess.run(["llvm-spirv-15", "--spirv-max-version=1.2", "k.bc"], cwd=folder, check=True)
    return folder / "k.spv"


def _compare(bench: Bench, path: Path, with_driver: bool) -> None:
    data = path.read_bytes()
    command = ["spirv-dis", str(path)]
    contenders: dict[str, Contender] = {
        OURS: repeated(lambda: spirv.parse(data).entry_points),
        "spirv-dis": repeated(lambda: subprocess.run(command, stdout=subprocess.DEVNULL)),
    }
    if with_driver and bench.device.il_version:
        # Once only: after that the driver's own cache answers.
        start = time.perf_counter()
        cl.Program.from_il(bench.context, data)
        seconds = time.perf_counter() - start
        contenders["driver's build"] = lambda count: seconds * count
    targets = {"spirv-dis": 1, "driver's build": 10} if with_driver else {}
    bench.compare(f"reflect {len(data) / 1e6:.1f} MB", contenders, targets)
    tracemalloc.start()
    spirv.parse(data)
    print(f"  peak memory: {tracemalloc.get_traced_memory()[1] / len(data):.0f} times the module")
    tracemalloc.stop()
