import os

import pytest
from hypothesis import HealthCheck, settings

import cffi_cl as cl
from support import CACHES, Discrete, Integrated, kernels_for, shared_between_tests

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header():
    return f"device: {cl.select_device()!r}"  # With no driver this fails the run.


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    return (yield) + 1  # The extra one fills the time in which a test waits.


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CFFI_CL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _nothing_kept_under_the_leak_check(request):
    yield
    for cache in CACHES if request.config.getoption("cffi_cl_leak_check", False) else ():
        cache.cache_clear()


@shared_between_tests
def _context(kind):
    stand_in = {"discrete": Discrete, "integrated": Integrated}.get(kind)
    return stand_in().queue().context if stand_in else cl.Context()


_kernels = shared_between_tests(kernels_for)


@pytest.fixture
def context(request):
    return _context(getattr(request, "param", "own"))


@pytest.fixture
def device(context):
    return context.devices[0]


@pytest.fixture
def queue(context):
    with cl.Queue(context) as queue:
        yield queue
        queue.finish(timeout=30)


@pytest.fixture
def kernels(context):
    return _kernels(context)
