"""Drivers with no cl_khr_icd, and devices that cannot work, played by a few lines of C."""

import subprocess
import sys

import pytest

from support import python, script, tool

pytestmark = [
    pytest.mark.any_driver,
    pytest.mark.skipif(sys.platform != "linux", reason="builds a .so"),
]

# Its handles are small numbers, so reading through one crashes. Device 2 is a GPU, and 3 a CPU.
DRIVER = r"""
#include <string.h>
typedef unsigned long N;
#define GIVE(p, n) { if (out) memcpy(out, p, n); if (size) *size = n; return 0; }
#define TEXT(query, text) if (asked == query) GIVE(text, sizeof text)
#define VALUE(query, type, value) if (asked == query) { type v = value; GIVE(&v, sizeof v) }
#define INFO(noun) int clGet##noun##Info(N it, int asked, N room, void *out, N *size)
int clGetPlatformIDs(int room, N *out, int *count) {
    if (out) *out = 1;
    if (count) *count = 1;
    return 0;
}
int clGetDeviceIDs(N platform, N type, int room, N *out, int *count) {
    if (out) out[0] = 2, out[1] = 3;
    if (count) *count = DEVICES;
    return 0;
}
INFO(Platform) { TEXT(0x901, "OpenCL " PLATFORM) TEXT(0x902, NAME) TEXT(asked, "") }
INFO(Device) {
    if (it != 2 && it != 3) return -33;
    if (it == 2) { TEXT(0x102F, "OpenCL " GPU) TEXT(0x102B, "fast") VALUE(0x1028, int, COMPILER) }
    TEXT(0x102F, "OpenCL 1.2") TEXT(0x102B, "slow") TEXT(0x1030, "") VALUE(0x1031, N, 1)
    VALUE(0x1000, N, it == 2 ? 4 : 2) VALUE(0x1042, N, 0) VALUE(asked, int, 1)
}
N clCreateContext(void *a, int b, void *c, void *d, void *e, int *status) { *status = 0; return 4; }
INFO(Context) { if (it != 4) return -34; VALUE(0x1081, N, 2) VALUE(0x1083, int, 1) return -30; }
INFO(MemObject) { return -38; }
int clRetainContext(N it) { return 0; }
int clReleaseContext(N it) { return 0; }
int clEnqueueMarkerWithWaitList(void) { return 0; }
"""


def driver(folder, platform="1.2", gpu="1.2", compiler=1, name="Numbers", devices=2):
    macros = [f'-DPLATFORM="{platform}"', f'-DGPU="{gpu}"', f"-DCOMPILER={compiler}"]
    macros += [f'-DNAME="{name}"', f"-DDEVICES={devices}"]
    command = [tool("cc"), "-shared", "-fPIC", *macros, "-xc", "-", "-o", folder / "numbers.so"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return {"CFFI_CL_LIBRARY": folder / "numbers.so", "CFFI_CL_DEVICE": None}


def test_nothing_is_read_through_a_handle(tmp_path):
    code = """
        import pytest, cffi_cl as cl
        from cffi_cl._driver.routing import SYSTEM
        device = cl.select_device()
        assert cl.Platform.from_int_ptr(1) is device.platform
        assert cl.Device.from_int_ptr(2) is device
        context = cl.Context.from_int_ptr(4)
        assert list(context.devices) == [device]
        assert SYSTEM.call("clRetainContext", context.handle) == 0
        for kind, number in [(cl.Context, 2), (cl.Context, 5), (cl.Buffer, 4)]:
            with pytest.raises(TypeError, match="is not a cl_"):
                kind.from_int_ptr(number)"""
    script(code, **driver(tmp_path))


@pytest.mark.parametrize("lack", [{"gpu": "1.1"}, {"compiler": 0}])
def test_a_device_that_cannot_work_is_chosen_only_by_name(tmp_path, lack):
    code = """
        import pytest, cffi_cl as cl
        assert [cl.select_device(q).name for q in (None, "numbers", "fast", "0:0")] == [
            "slow", "slow", "fast", "fast"]
        with pytest.raises(cl.errors.DeviceNotFound, match="older than OpenCL 1.2|no compiler"):
            cl.select_device("gpu")"""
    script(code, **driver(tmp_path, **lack))


def test_a_library_that_falls_short_of_its_version_gives_no_default(tmp_path):
    where = driver(tmp_path, platform="3.0")
    said = script("import cffi_cl as cl; cl.Queue()", check=False, **where).stderr
    assert "DeviceNotFound" in said
    assert "does not export clCreateCommandQueueWithProperties" in said
    assert "fit to be the default" in python("-m", "cffi_cl", "doctor", check=False, **where).stdout


def test_the_doctor_knows_why_rusticl_has_no_device(tmp_path):
    where = driver(tmp_path, name="rusticl", devices=0)
    assert (
        "export RUSTICL_ENABLE=" in python("-m", "cffi_cl", "doctor", check=False, **where).stdout
    )
