"""For users' own suites: the fixtures `cl_device` and `cl_queue`, and the checks.

pytest loads this in every project, so it imports the library only when it is used.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

import cffi_cl as cl

if TYPE_CHECKING:
    from cffi_cl.proxy import LeakChecker, Live

_OPTIONS: dict[str, dict[str, Any]] = {
    "--cl-device": {"metavar": "QUERY", "help": "use this OpenCL device, not each in turn"},
    "--cl-leak-check": {"action": "store_true", "help": "fail tests that leave handles alive"},
    "--cl-check": {
        "nargs": "?",
        "const": "1",
        "choices": ["1", "simulate"],
        "help": "fail tests whose kernels make mistakes; with =simulate, run them on Oclgrind",
    },
}


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, Any, Any]:
    """Our options give way to the project's, so they come after those, and only if asked for."""
    try:
        return (yield)
    finally:
        groups = (parser._anonymous, *parser._groups)
        taken = {name for group in groups for option in group.options for name in option.names()}
        for name, settings in _OPTIONS.items():
            if name not in taken and any(word.startswith((name, "--help", "-h")) for word in args):
                # A bare flag would take the path that follows it for its value.
                bare = f"{name}={settings['const']}" if "const" in settings else name
                args[:] = [bare if word == name else word for word in args]
                dest = f"cffi{name[1:]}".replace("-", "_")
                parser.getgroup("cffi_cl").addoption(name, dest=dest, **settings)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if mode := config.getoption("cffi_cl_check", None):
        os.environ["CFFI_CL_CHECK"] = mode
    if os.environ.get("CFFI_CL_CHECK"):
        config.pluginmanager.register(_KernelCheck())
    if config.getoption("cffi_cl_leak_check", False):
        config.pluginmanager.register(_LeakCheck())


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    definitions = metafunc._arg2fixturedefs.get("cl_device")
    if definitions and definitions[-1].func.__module__ == __name__:  # Not the project's own.
        query = metafunc.config.getoption("cffi_cl_device", None)
        devices = [cl.select_device(query)] if query else cl.devices()
        metafunc.parametrize("cl_device", devices, ids=[d.name for d in devices], indirect=True)


@pytest.fixture
def cl_device(request: pytest.FixtureRequest) -> cl.Device:
    """Each OpenCL device in turn. With none, the test is skipped."""
    device: cl.Device = request.param
    return device


@pytest.fixture
def cl_queue(cl_device: cl.Device) -> Iterator[cl.Queue]:
    """A queue on `cl_device`, in a new context. It is finished after the test."""
    with cl.Queue(device=cl_device) as queue:
        yield queue
        if not queue.closed:
            queue.finish()


class _KernelCheck:
    """A fault is raised in its test, unless it is found late and the test never waits for it."""

    def __init__(self) -> None:
        from cffi_cl._driver import check_mode

        try:
            if check_mode.current() == "simulate":
                check_mode.find_simulator()
        except (cl.UnsupportedError, ValueError) as error:
            raise pytest.UsageError(error) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        from cffi_cl._checker import unheard

        result = yield
        for fault in unheard.take():
            raise fault
        return result


class _LeakCheck:
    """What a test makes must be gone after it, unless a fixture of wider scope made it."""

    def __init__(self) -> None:
        from cffi_cl._driver.discovery import installed
        from cffi_cl.proxy import LeakChecker

        installed().interpose(LeakChecker)
        fronts = [native.front for native in installed().natives]
        self._checkers: list[LeakChecker] = [f for f in fronts if isinstance(f, LeakChecker)]
        self._excused: set[Live] = set()

    def _live(self) -> set[Live]:
        return {handle for checker in self._checkers for handle in checker.live}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, Any]:
        self._excused = self._live()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        result = yield
        if fixturedef.scope != "function":
            self._excused |= self._live()
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        if call.excinfo:  # Its traceback holds the test's variables.
            self._excused |= self._live()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        result = yield
        getattr(item, "funcargs", {}).clear()
        if self._leaked():
            gc.collect()
        problems = [f"leaked: {handle}" for handle in self._leaked()]
        for checker in self._checkers:
            problems += [f"released too often: {handle}" for handle in checker.over_released]
            checker.over_released.clear()
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)
        return result

    def _leaked(self) -> list[Live]:
        # A program that lives on makes kernels as it is used.
        keeps_kernels = any(handle.ctype == "cl_program" for handle in self._excused)
        fresh = self._live() - self._excused
        return [handle for handle in fresh if not (keeps_kernels and handle.ctype == "cl_kernel")]
