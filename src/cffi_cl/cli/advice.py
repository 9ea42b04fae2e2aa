"""The parts of the doctor's advice that differ between systems."""

import sys
from typing import NamedTuple


class Advice(NamedTuple):
    unset: str
    """The command that removes the variable `{0}`."""
    no_loader: str
    one_at_a_time: str
    no_device: str


_LINUX = Advice(
    unset="unset {0}",
    no_loader="""Install one:
  Debian, Ubuntu:  apt install ocl-icd-libopencl1
  Fedora:          dnf install ocl-icd
  conda:           conda install -c conda-forge ocl-icd ocl-icd-system""",
    one_at_a_time="OCL_ICD_VENDORS=<its .icd file> cffi-cl doctor",
    no_device="check its kernel driver, and that you may open /dev/dri/render*, /dev/kfd or "
    "/dev/nvidia* (the render and video groups; in a container, --device or --gpus).",
)
_WINDOWS = Advice(
    unset="set {0}= (in PowerShell, $env:{0} = $null)",
    no_loader="Reinstall the graphics driver, which puts OpenCL.dll in System32.",
    one_at_a_time="set CFFI_CL_LIBRARY to its DLL, or disable its device in Device Manager",
    no_device="check that Device Manager shows it as working, and reinstall its driver from the "
    "vendor's site.",
)
_MACOS = Advice(
    unset="unset {0}",
    no_loader="Install one, and name it in CFFI_CL_LIBRARY:\n  brew install opencl-icd-loader",
    one_at_a_time="CFFI_CL_LIBRARY=<its library> cffi-cl doctor",
    no_device="check that System Information lists it under Graphics/Displays. A virtual machine "
    "may offer no OpenCL device.",
)


def for_this_system() -> Advice:
    return {"win32": _WINDOWS, "darwin": _MACOS}.get(sys.platform, _LINUX)
