"""A driver that gives wrong numbers is found out, by `selftest` and by the first array."""

import os

import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import raw
from support import ROOT, Forward, driver, needs, python

pytestmark = pytest.mark.timeout(300)


class Untested(Forward):
    def clGetDeviceInfo(self, device, query, *rest):
        query = raw.CL_DEVICE_PROFILE if query == raw.CL_DRIVER_VERSION else query
        return self.inner.clGetDeviceInfo(device, query, *rest)


class Lazy(Untested):
    """Runs no kernel."""

    def clEnqueueNDRangeKernel(self, queue, *arguments):
        return self.inner.clEnqueueMarkerWithWaitList(queue, *arguments[-3:])


@pytest.mark.any_driver
def test_an_untested_driver_is_checked_once_and_a_wrong_one_is_refused(tmp_path, monkeypatch):
    needs(driver() != "Oclgrind", "a program cache")
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", str(tmp_path))
    queue = Lazy().queue()
    for _ in range(2):
        with pytest.raises(cl.UnsupportedError, match=r"would be wrong.*selftest"):
            xp.zeros(3, "f4", device=queue)
    launches = []
    for kind in (Untested, Untested, Forward):
        api = kind()
        assert float(xp.ones(3, "f4", device=api.queue()).sum()) == 3
        launches.append(api.counts["clEnqueueNDRangeKernel"])
    assert launches[0] > launches[1] + 6 and launches[1] == launches[2]


def test_selftest_passes_and_ends_with_a_report():
    needs(driver() != "Oclgrind", "the speed for this")
    report = python("-m", "cffi_cl", "selftest", timeout=280).stdout
    assert "FAILED" not in report
    assert f"driver    {cl.select_device().driver_version}" in report


@pytest.mark.any_driver
def test_selftest_names_a_wrong_answer_a_crash_and_a_hang(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("""
import os, sys, time, cffi_cl as cl
group = sys.orig_argv[-2]
if group == "memory":
    cl.Buffer.fill = lambda *_, **__: None
    cl.Image.fill = lambda *_, **__: os._exit(9)
elif group == "launches":
    time.sleep(99)
elif "cffi_cl.cli.known_answers" in sys.orig_argv:
    os._exit(4)
""")
    command = ["-m", "cffi_cl", "selftest", "--timeout", "8"]
    result = python(*command, check=False, PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT / 'src'}")
    report = " ".join(result.stdout.split())
    assert result.returncode == 1
    for words in [
        "FAILED memory: fills and copies. AssertionError",
        "FAILED memory: images. the process ended with status 9",
        "not run memory: shared memory",
        "FAILED launches: its process. no answer in 8 s",
    ]:
        assert words in report
