"""A tour of the library that passes `mypy --strict`, in which none of its names gives `Any`."""

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp

SOURCE = """
kernel void scale(global float *y, global const float *x, float a) {
    y[get_global_id(0)] = a * x[get_global_id(0)];
}"""


@xp.fuse
def distance(x: xp.Array, y: xp.Array, weight: float) -> xp.Array:
    return xp.sum(weight * abs(x - y) ** 2)


def main() -> None:
    device = cl.select_device()
    print(device.name, device.platform.version, device.max_compute_units + 1, device.type)
    with cl.Queue(device=device, profiling=True) as queue:
        context = queue.context
        scale = cl.Program(context, SOURCE)["scale"]
        host = np.arange(8, dtype=np.float32)
        x = cl.Buffer.wrap(context, host)
        y = cl.Buffer(context, x.shape, np.float32)
        scale(queue, y, x, 2.0, global_size=y.size)
        event = scale.bind(y, x, 3.0, global_size=y.size).enqueue(queue)
        print(f"{scale.signature.name} took {event.duration * 1e6:.0f} us")
        with y.map(queue, "r") as view:
            print(view.nbytes, y.nbytes)

        ours, theirs = xp.asarray(y, device=queue), xp.asarray(host, device=queue)
        noise = xp.random.default_rng(0, device=queue).random(8, np.float32)
        print(xp.sort(noise)[::2].shape, (ours[ours > 3] + 1).mean().dtype.name)
        total = float(distance(ours, theirs, 0.5))
        assert total == sum(0.5 * (2 * n) * (2 * n) for n in range(8))
        assert y.read(queue).tobytes() == (3 * host).tobytes()
    print("The result matches NumPy.")


if __name__ == "__main__":
    main()
