"""Runs the benchmarks on the device that `$CFFI_CL_DEVICE` names, or on the best one."""

import argparse
import importlib
import os
import warnings

import cffi_cl as cl
from benchmarks.harness import Bench

SUITES = (
    "launch",
    "startup",
    "transfer",
    "arrays",
    "programs",
    "solver",
    "features",
    "features.linalg_fft",
    "features.numpy_names",
    "spirv",
    "builds",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--rounds", type=int, default=9)
parser.add_argument("--seconds", type=float, default=0.03, help="of each round")
parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose names match")
parser.add_argument("--kernels", default="", metavar="FOLDER", help="of .cl files, for builds")
options = parser.parse_args()

warnings.filterwarnings("ignore", "Non-empty compiler output|Kernel .* has been retrieved")
bench = Bench(cl.Queue(), options.rounds, options.seconds, options.only, options.kernels)
print(f"{bench.device.name}, {bench.device.platform.version}, {os.cpu_count()} host cores")
print("Each ratio is the rival's time over cffi_cl's.")
for suite in options.suites or SUITES:
    print(f"\n{suite}")
    importlib.import_module(f"benchmarks.{suite}").run(bench)
