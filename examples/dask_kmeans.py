"""k-means over Dask workers, one device each. The kernel travels by source, the points by value."""

import os
from typing import Any

import numpy as np
from dask.distributed import Client, LocalCluster

import cffi_cl as cl
import cffi_cl.array as xp

SOURCE = """
kernel void nearest(global int *labels, global const float4 *points,
                    global const float4 *centres, int count) {
    float4 point = points[get_global_id(0)];
    int best = 0;
    for (int k = 1; k < count; k++)
        if (distance(point, centres[k]) < distance(point, centres[best])) best = k;
    labels[get_global_id(0)] = best;
}"""
CLUSTERS, STEPS = 4, 5


def take_device(rank: int) -> str:
    """Make one of this machine's devices the worker's default, where pickles then arrive."""
    devices = [
        f"{number}:{index}"
        for number, platform in enumerate(cl.platforms())
        for index in range(len(platform.devices()))
    ]
    os.environ["CFFI_CL_DEVICE"] = devices[rank % len(devices)]
    return xp.default_device().device.name


def tally(
    nearest: cl.Kernel, points: xp.Array, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the sum and the number of the points that are nearest to it."""
    labels = xp.empty(len(points), np.int32)
    nearest(points.device, labels, points, xp.asarray(centres), CLUSTERS, global_size=len(points))
    is_member = xp.arange(CLUSTERS, dtype=np.int32)[:, None] == labels
    return (is_member @ points).get(), is_member.sum(axis=1).get()


def on_cluster(client: Any, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    nearest = cl.Program(cl.Context(), SOURCE)["nearest"]
    workers = sorted(client.nthreads())
    shares = []
    for rank, (worker, part) in enumerate(
        zip(workers, np.array_split(points, len(workers)), strict=True)
    ):
        print(worker, "uses", client.run(take_device, rank, workers=[worker])[worker])
        # It stays on that worker's device for all the steps.
        shares.append(client.scatter([xp.asarray(part)], workers=[worker], hash=False)[0])
    for _ in range(STEPS):
        results = client.gather([client.submit(tally, nearest, share, centres) for share in shares])
        sums, counts = (np.sum(column, axis=0) for column in zip(*results, strict=True))
        centres = (sums / counts[:, None]).astype(np.float32)
    return centres


def with_numpy(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    for _ in range(STEPS):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == k].mean(axis=0) for k in range(CLUSTERS)])
    return centres


def main() -> None:
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(2000, 4)) + 6 * np.eye(4)[np.arange(2000) % 4]).astype(np.float32)
    count = max(2, len(cl.devices()))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        centres = on_cluster(client, points, points[:CLUSTERS])
    np.testing.assert_allclose(centres, with_numpy(points, points[:CLUSTERS]), atol=1e-2)
    print("The result matches NumPy.")


if __name__ == "__main__":
    main()
