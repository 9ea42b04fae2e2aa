"""Tunes a tiled kernel for the device at hand: `python tuned_kernel.py [SECONDS]`.

The kernel estimates a density at each of many points, from all the others. Each work-group loads
a tile of the points into local memory, and each work-item serves several points.
"""

import sys

import numpy as np

import cffi_cl as cl

SOURCE = """
kernel void estimate(global float *density, global const float2 *points, int count) {
    local float2 tile[TILE];
    float2 own[PER_ITEM];
    float sums[PER_ITEM];
    for (int k = 0; k < PER_ITEM; k++) {
        own[k] = points[get_global_id(0) * PER_ITEM + k];
        sums[k] = 0;
    }
    for (int start = 0; start < count; start += TILE) {
        for (int i = get_local_id(0); i < TILE; i += get_local_size(0))
            tile[i] = points[start + i];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < TILE; i++) {
            #pragma unroll
            for (int k = 0; k < PER_ITEM; k++) {
                float2 d = tile[i] - own[k];
                float weight = max(1 - d.x * d.x - d.y * d.y, 0.0f);
                sums[k] += weight * weight;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int k = 0; k < PER_ITEM; k++)
        density[get_global_id(0) * PER_ITEM + k] = sums[k] / count;
}"""
seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 8.0

queue = cl.Queue()
estimate = cl.Program(queue.context, SOURCE, defines={"TILE": 64, "PER_ITEM": 1})["estimate"]

# Take a problem that keeps this device busy for a few milliseconds.
for count in (64 << doublings for doublings in range(13)):
    host = np.random.default_rng(1).standard_normal((count, 2), np.float32)
    points = cl.Buffer.copy_of(queue.context, host)
    density = cl.Buffer(queue.context, count, np.float32)
    untuned = estimate.bind(density, points, count, global_size=count)
    if cl.timeit(untuned, queue, repeat=2).fastest > 0.002:
        break

density.fill(queue, 0)
best = cl.tune(
    estimate,
    queue,
    density,
    points,
    count,
    defines={"TILE": [64, 256, 1024], "PER_ITEM": [1, 2, 4, 8]},
    local_size=[None, 16, 32, 64, 128, 256, 512],
    global_size=lambda s: count // s.PER_ITEM,
    where=lambda s: max(s.TILE, s.PER_ITEM * (s.local_size or 1)) <= count,
    seconds=seconds,
)
print(best)

best(queue)
some = slice(None, None, count // 64)
weights = np.maximum(1 - ((host[some, None] - host) ** 2).sum(axis=-1), 0)
np.testing.assert_allclose(density.read(queue)[some], (weights**2).mean(axis=1), rtol=1e-3)

# Measured afresh, since the winner of a search has also had the most luck.
same_defines = best.kernel.bind(density, points, count, global_size=best.global_size)
first, second, tuned = (cl.timeit(launch, queue) for launch in (untuned, same_defines, best))
print(f"\n{count} points on {queue.device.name}; matches NumPy")
print(f"{best.setting} takes {tuned}")
print("Its gain over the driver's own choice of local size:")
print(f"  {first.median / tuned.median:.2f}x over the untuned kernel, which takes {first}")
print(f"  {second.median / tuned.median:.2f}x over the same defines, which take {second}")
