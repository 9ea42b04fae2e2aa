"""Split one job over every device, by their measured speed. A lone CPU is split in two."""

import time

import numpy as np

import cffi_cl as cl

SOURCE = """
kernel void settle(global float *x) {
    float value = x[get_global_id(0)];
    for (int i = 0; i < 20; i++) value = cos(value);
    x[get_global_id(0)] = value;
}"""
SIZE, SAMPLE = 20_000, 1_000


class Worker:
    def __init__(self, device: cl.Device) -> None:
        self.queue = cl.Queue(device=device)
        self.settle = cl.Program(self.queue.context, SOURCE)["settle"]

    def start(self, part: np.ndarray) -> cl.Event:
        wrapped = cl.Buffer.wrap(self.queue.context, part)
        event = self.settle.enqueue(self.queue, wrapped, global_size=part.size)
        self.queue.flush()
        return event

    def speed(self) -> float:
        """Elements a second. The first of the two runs may compile."""
        for _ in range(2):
            begin = time.perf_counter()
            self.start(np.ones(SAMPLE, np.float32)).wait()
        return SAMPLE / (time.perf_counter() - begin)


devices = cl.devices()
if (
    len(devices) == 1
    and min(devices[0].partition_max_sub_devices, devices[0].max_compute_units) > 1
):
    devices = devices[0].partition(equally=devices[0].max_compute_units // 2)
workers = [Worker(device) for device in devices]
speeds = np.array([worker.speed() for worker in workers])

data = np.linspace(0, 1, SIZE, dtype=np.float32)
expected = data.copy()
parts = np.split(data, (SIZE * speeds.cumsum() / speeds.sum()).astype(int)[:-1])
for event in [worker.start(part) for worker, part in zip(workers, parts, strict=True)]:
    event.wait()

for _ in range(20):
    expected = np.cos(expected)
np.testing.assert_allclose(data, expected, atol=1e-5)
for device, part in zip(devices, parts, strict=True):
    print(f"{part.size / SIZE:4.0%} on {device.name}")
print("matches NumPy")
