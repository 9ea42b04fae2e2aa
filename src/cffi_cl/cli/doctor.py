"""Check the OpenCL installation, and say how to mend it."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import sys
import textwrap
from typing import Any

from cffi_cl._driver import quirks, registry
from cffi_cl._driver.libraries import install_advice
from cffi_cl._version import __version__
from cffi_cl.cli import advice, common

_NVIDIA = "libnvidia-opencl.so.1"
_VARIABLES = ("CFFI_CL_LIBRARY", "CFFI_CL_DEVICE", "CFFI_CL_QUIRKS", *registry.VARIABLES)
_RUSTICL_CURE = """Mesa's rusticl lists only the devices whose driver RUSTICL_ENABLE names. Set it:
  export RUSTICL_ENABLE=radeonsi  # AMD. Intel: iris, NVIDIA: nouveau, the CPU: llvmpipe"""


class Failure(Exception):
    """A probe crashed or hung."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for each check (60)"
    )


def run(options: argparse.Namespace) -> int:
    return Doctor(options.timeout).examine()


class Doctor:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._cures: list[str] = []
        self._advice = advice.for_this_system()

    def examine(self) -> int:
        print(f"cffi_cl {__version__}, Python {sys.version.split()[0]}, {sys.platform}")
        for name in filter(os.environ.get, (*_VARIABLES, "RUSTICL_ENABLE")):
            print(f"{name}={os.environ[name]}")
        working = self._check_devices(self._check_loaders(self._check_drivers()))
        if not working:
            self._cures.append(install_advice().replace("Install", "Or install", bool(self._cures)))
        print(f"\n{working} device(s) work." if working else "\nNo device works.")
        for cure in self._cures:
            print(f"\n{cure}")
        return 0 if working else 1

    def _ask(self, *question: str) -> Any:
        output, problem = common.run_apart("probe", [*question], self._timeout)
        if answer := re.search(r"(?m)^cffi_cl probe: (.*)", output):
            return json.loads(answer[1])
        raise Failure(problem or "the process ended without an answer")

    def _problem(self, *question: str) -> str:
        try:
            return str(self._ask(*question))
        except Failure as failure:
            return str(failure)

    def _check_drivers(self) -> bool:
        """Returns whether any is there for a loader to find."""
        print(f"\nDrivers registered in {registry.place()}")
        entries, has_drivers = registry.entries(), False
        for entry in entries:
            problem = entry.problem or self._problem("library", entry.library)
            detail = problem.removeprefix(f"{entry.library}: ")
            _report(not problem, f"{entry.origin}: {entry.library}", detail)
            has_drivers |= not problem
            if problem:
                self._cures.append(_cure_for(entry, problem))
        if not entries:
            print("  none")
        is_listed = any("nvidia" in entry.library.lower() for entry in entries)
        if sys.platform == "linux" and not is_listed and not self._problem("library", _NVIDIA):
            _report(False, _NVIDIA, "installed, but no .icd file names it")
            self._cures.append(_nvidia_cure())
            has_drivers = True
        if hidden := registry.hiding_variable():
            self._cures.append(f"{hidden} hides the system's drivers. To use them: unset {hidden}")
        return has_drivers

    def _check_loaders(self, has_drivers: bool) -> dict[str, Any]:
        print("\nLoaders")
        try:
            found: dict[str, Any] = self._ask("survey")
        except Failure as failure:
            _report(False, "listing the devices", str(failure))
            self._cures.append(
                "A driver crashes or hangs as it starts, which stops all the others. Find it by "
                f"trying each alone:\n  {self._advice.one_at_a_time}"
            )
            return {"devices": {}}
        for role, path, outcome, is_loaded in found["attempts"]:
            is_absent = outcome == "not installed"
            _report(None if is_absent else "platform(s)" in outcome, f"{role} ({path})", outcome)
            if role == "CFFI_CL_LIBRARY" and not found["devices"]:
                self._cures.append(
                    "CFFI_CL_LIBRARY is the only library tried, and gives no device. Correct it, "
                    f"or: {self._advice.unset.format('CFFI_CL_LIBRARY')}"
                )
            elif role == "the system's loader" and has_drivers and not is_loaded:
                self._cures.append(
                    "Drivers are registered, but there is no loader to reach them. "
                    + self._advice.no_loader
                )
        for name in found["empty_platforms"]:
            if name == quirks.RUSTICL.platform:
                self._cures.append(_RUSTICL_CURE)
            self._cures.append(
                f"The platform {name!r} has no device. If the hardware is there, "
                + self._advice.no_device
            )
        return found

    def _check_devices(self, found: dict[str, Any]) -> int:
        working = 0
        print("\nA test kernel on each device" + "\n  none" * (not found["devices"]))
        for position, name in found["devices"].items():
            problem = self._problem("kernel", position)
            is_default = position == found["default"]
            _report(not problem, f"{position} {name}{', the default' * is_default}", problem)
            if names := ", ".join(found["quirks"][position]):
                print(textwrap.indent(textwrap.fill(f"quirks: {names}", 80), " " * 9))
            working += not problem
            if problem:
                other = " Until then, choose another with CFFI_CL_DEVICE." * is_default
                self._cures.append(f"Update or reinstall the driver of {name}.{other}")
        if found["devices"] and not found["default"]:
            is_set = os.environ.get("CFFI_CL_DEVICE")
            self._cures.append(
                "CFFI_CL_DEVICE matches no device. Set it to a position above."
                if is_set
                else "No device is fit to be the default. CFFI_CL_DEVICE can name a position above."
            )
        return working


def _report(is_good: bool | None, subject: str, detail: str) -> None:
    mark = {True: "ok", False: "FAILED", None: "-"}[is_good]
    print(f"  {mark:7}{subject}" + f": {detail}" * bool(detail), flush=True)


def _cure_for(entry: registry.Entry, problem: str) -> str:
    missing = re.match(r"(.*): cannot open shared object file", problem)
    if missing and missing[1] != entry.library:
        return f"{entry.library} needs {missing[1]}. Install the package that has it."
    what = f"names {entry.library}, which is gone" if missing else f"cannot be used ({problem})"
    if missing and "nvidia" in entry.library:
        return (
            f"{entry.origin} {what}. Install NVIDIA's driver; in a container, start it with\n"
            "  --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        )
    removal = f", or remove the file:\n  rm {shlex.quote(entry.origin)}"
    return f"{entry.origin} {what}. Reinstall that driver{removal if entry.is_file else '.'}"


def _nvidia_cure() -> str:
    folder = shlex.quote(registry.folder() or registry.SYSTEM_FOLDER)
    return (
        "NVIDIA's OpenCL library is here, but is not registered, as is usual in containers. Run:\n"
        f"  mkdir -p {folder} && echo {_NVIDIA} > {folder}/nvidia.icd"
    )
