"""Gravity between bodies that are structs, with the time step recorded once and replayed."""

import numpy as np

import cffi_cl as cl

BODY = cl.struct_dtype("Body", {"position": "float3", "velocity": "float3", "mass": "float"})
SOURCE = """
kernel void accelerate(global Body *bodies, float dt) {
    float3 here = bodies[get_global_id(0)].position, pull = 0;
    for (size_t j = 0; j < get_global_size(0); j++) {
        float3 apart = bodies[j].position - here;
        float inverse = rsqrt(dot(apart, apart) + SOFTENING);
        pull += bodies[j].mass * inverse * inverse * inverse * apart;
    }
    bodies[get_global_id(0)].velocity += dt * pull;
}

kernel void move(global Body *bodies, float dt) {
    bodies[get_global_id(0)].position += dt * bodies[get_global_id(0)].velocity;
}"""
COUNT, STEPS, DT, SOFTENING = 64, 10, 0.01, np.float32(0.05)

random = np.random.default_rng(1)
start = np.zeros(COUNT, BODY)
start["position"][:, :3] = random.normal(size=(COUNT, 3))
start["mass"] = random.uniform(0.5, 1, COUNT)

queue = cl.Queue()
source = cl.struct_declaration(BODY) + SOURCE
program = cl.Program(queue.context, source, defines={"SOFTENING": SOFTENING})
bodies = cl.Buffer.copy_of(queue.context, start)
with cl.Recording(queue) as step:
    program["accelerate"](step, bodies, DT, global_size=COUNT)
    program["move"](step, bodies, DT, global_size=COUNT)
for _ in range(STEPS):
    step(queue)

position, velocity = start["position"][:, :3].astype(float), np.zeros((COUNT, 3))
for _ in range(STEPS):
    apart = position - position[:, None]
    weight = start["mass"] / ((apart**2).sum(-1) + SOFTENING) ** 1.5
    velocity += DT * (weight[..., None] * apart).sum(1)
    position += DT * velocity
np.testing.assert_allclose(bodies.read(queue)["position"][:, :3], position, atol=1e-4)
print(f"{COUNT} bodies, {STEPS} steps; matches NumPy")
