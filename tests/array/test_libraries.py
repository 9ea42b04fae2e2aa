"""SciPy, scikit-learn and xarray give NumPy's results on these arrays, and stay on the device."""

import importlib.util

import pytest

from array_support import skip_where_builds_are_slow
from support import python

SCRIPT = """
import sys, warnings
import numpy as np
import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL

warnings.simplefilter("error", xp.HostFallbackWarning)
imports, *calls = sys.argv[1].strip().splitlines()
exec(imports)
rng = np.random.default_rng(0)
x = rng.normal(size=(64, 4)).astype(REAL)
hosts = {"x": x, "v": x[:, 0], "w": x[:9, 1], "y": x.sum(axis=1), "c": (x[:, 0] > 0).astype("i4")}
with xp.using(queue := cl.Queue()):
    ours = {name: xp.asarray(host) for name, host in hosts.items()}
    for call in calls:
        got, expected = (eval(call, globals() | arrays) for arrays in (ours, hosts))
        assert isinstance(got, xp.Array) and got.device == queue, call
        np.testing.assert_allclose(got.get(), expected, 1e-3, 1e-4, err_msg=call)
"""
CALLS = {
    "scipy": """
from scipy import fft, signal, stats
fft.irfft(fft.rfft(v))
fft.fftshift(fft.fftn(x))
signal.fftconvolve(v, w)
signal.hilbert(v)
stats.zscore(x)
stats.skew(x)
stats.ttest_ind(x, x * 2).pvalue
""",
    "sklearn": """
from sklearn import set_config, decomposition as d, discriminant_analysis as a, linear_model as l, \
mixture as m; set_config(array_api_dispatch=True)
d.PCA(2, svd_solver="full").fit_transform(x)
l.Ridge(solver="svd").fit(x, y).predict(x)
a.LinearDiscriminantAnalysis().fit(x, c).predict_proba(x)
m.GaussianMixture(2, init_params="random", random_state=0, tol=1).fit(x).means_
""",
    "xarray": """
from xarray import DataArray
DataArray(x).where(x > 0).mean("dim_0").data
DataArray(x).std("dim_0").data
DataArray(x).median("dim_0").data
DataArray(x).rolling(dim_0=5).mean().data
DataArray(x).rolling(dim_0=5, center=True, min_periods=1).max().data
""",
}


@pytest.mark.parametrize("library", CALLS)
def test_a_library_runs_on_the_device(library):
    skip_where_builds_are_slow()
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    python("-c", SCRIPT, CALLS[library], timeout=240, SCIPY_ARRAY_API=1)
