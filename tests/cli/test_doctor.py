"""The doctor, on installations that the tests break."""

import glob
import importlib.metadata
import subprocess

import pytest

from support import HIDDEN_DRIVERS, python, tool


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    """An empty folder of drivers, in an environment that has no other."""
    has_extra = any(importlib.metadata.distributions(name="intel-opencl-rt"))
    if has_extra:
        pytest.skip("the [cpu] extra cannot be hidden by a folder")
    for name in ("CFFI_CL_LIBRARY", "CFFI_CL_DEVICE", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "vendors").mkdir()
    return tmp_path / "vendors"


def doctor(*options, **variables):
    result = python("-m", "cffi_cl", "doctor", *options, check=False, **variables)
    assert "Traceback" not in result.stdout + result.stderr
    return result.returncode, result.stdout


def library(path, code):
    command = [tool("gcc"), "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path


def test_a_working_installation():
    status, text = doctor()
    assert (status, ", the default\n" in text, "Install a driver" in text) == (0, True, False)


@pytest.mark.any_driver
def test_with_the_drivers_hidden_it_says_what_to_install(vendors):
    for variables in ({"OCL_ICD_VENDORS": vendors}, HIDDEN_DRIVERS):
        status, text = doctor(**variables)
        assert status == 1
        if glob.glob("/etc/OpenCL/vendors/*.icd"):
            assert f"unset {next(iter(variables))}" in text
        assert "apt install pocl-opencl-icd" in text
        assert 'pip install "intel-opencl-rt"' in text


@pytest.mark.any_driver
def test_each_broken_icd_file_has_its_cure(vendors, tmp_path):
    (vendors / "gone.icd").write_text("/opt/gone/libgone.so\n")
    (vendors / "crlf.icd").write_bytes(b"libpocl.so.2\r\n")
    (vendors / "other.icd").write_text(f"{library(tmp_path / 'libother.so', 'int x;')}\n")
    status, text = doctor(OCL_ICD_VENDORS=vendors)
    assert status == 1
    assert "names /opt/gone/libgone.so, which is gone" in text
    assert f"rm {vendors / 'gone.icd'}" in text
    assert r"name alone, not 'libpocl.so.2\r'" in text
    assert "libother.so: it is not an OpenCL driver" in text


@pytest.mark.any_driver
def test_nvidias_library_with_no_icd_file(vendors, tmp_path):
    library(
        tmp_path / "libnvidia-opencl.so.1", "void *clGetExtensionFunctionAddress() { return 0; }"
    )
    status, text = doctor(OCL_ICD_VENDORS=vendors, LD_LIBRARY_PATH=tmp_path)
    assert (status, f"echo libnvidia-opencl.so.1 > {vendors}/nvidia.icd" in text) == (1, True)


@pytest.mark.any_driver
@pytest.mark.parametrize(
    ("fault", "report"),
    [("__builtin_trap();", "killed by signal"), ("for (;;) pause();", "no answer in 4 s")],
)
def test_a_driver_that_crashes_or_hangs_is_named(vendors, tmp_path, fault, report):
    code = f"#include <unistd.h>\n__attribute__((constructor)) void start() {{ {fault} }}"
    (vendors / "bad.icd").write_text(f"{library(tmp_path / 'libbad.so', code)}\n")
    status, text = doctor("--timeout", "4", OCL_ICD_VENDORS=vendors)
    assert (status, report in text.partition("libbad.so")[2].split("\n")[0]) == (1, True)


@pytest.mark.any_driver
def test_a_device_that_cannot_build_and_a_choice_that_matches_none():
    status, text = doctor(POCL_EXTRA_BUILD_FLAGS="-Dglobal=broken", CFFI_CL_DEVICE="abacus")
    assert "CFFI_CL_DEVICE matches no device" in text
    if "Portable Computing Language" in text:
        assert "did not build" in text
        assert status == ("No device works" in text)
