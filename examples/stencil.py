"""Heat diffusion on a grid, each work-group working from a tile in local memory."""

import numpy as np

import cffi_cl as cl

SOURCE = """
kernel void diffuse(global float *out, global const float *grid, int2 size, local float *tile) {
    int2 group = (int2)(get_local_size(0), get_local_size(1));
    int2 corner = (int2)(get_group_id(0), get_group_id(1)) * group - 1;
    int2 own = (int2)(get_local_id(0), get_local_id(1));
    int pitch = group.x + 2;

    for (int i = own.y * group.x + own.x; i < pitch * (group.y + 2); i += group.x * group.y) {
        int2 at = clamp(corner + (int2)(i % pitch, i / pitch), (int2)0, size - 1);
        tile[i] = grid[at.y * size.x + at.x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int2 at = corner + own + 1;
    int i = (own.y + 1) * pitch + own.x + 1;
    if (all(at < size))
        out[at.y * size.x + at.x] =
            0.2f * (tile[i] + tile[i - 1] + tile[i + 1] + tile[i - pitch] + tile[i + pitch]);
}"""
WIDTH, HEIGHT, STEPS, GROUP = 70, 45, 6, (8, 8)

expected = np.random.default_rng(1).random((HEIGHT, WIDTH), np.float32)
queue = cl.Queue()
diffuse = cl.Program(queue.context, SOURCE)["diffuse"]
grid, spare = (cl.Buffer.copy_of(queue.context, expected) for _ in range(2))
tile = cl.LocalMemory((GROUP[0] + 2) * (GROUP[1] + 2), np.float32)
size = (WIDTH, HEIGHT)

with queue.profile() as profile:
    for _ in range(STEPS):
        diffuse(
            queue, spare, grid, size, tile, global_size=cl.round_up(size, GROUP), local_size=GROUP
        )
        grid, spare = spare, grid
    result = grid.read(queue)

for _ in range(STEPS):
    p = np.pad(expected, 1, mode="edge")
    expected = 0.2 * (expected + p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1])
np.testing.assert_allclose(result, expected, rtol=1e-5)
print(f"{profile}\n{STEPS} steps on {WIDTH} x {HEIGHT}; matches NumPy")
