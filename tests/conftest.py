import functools
import os

import pytest
from hypothesis import HealthCheck, settings

import cffi_cl as cl
from support import Discrete, kernels_for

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


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CFFI_CL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@functools.cache
def _context(kind):
    return Discrete().queue().context if kind == "discrete" else cl.Context()


_kernels = functools.cache(kernels_for)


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
