kernel void scale(global float *out, global const float *x, float a) {
    size_t i = get_global_id(0);
    out[i] = a * x[i];
}

kernel void add(global float *y, float a) { y[get_global_id(0)] += a; }

kernel void both(global float *a, global float *b) {
    a[get_global_id(0)] += 1;
    b[get_global_id(0)] += 10;
}

kernel void ints(global long *out, int i, uint u, char c, ulong l) {
    out[0] = i; out[1] = u; out[2] = c; out[3] = l >> 1;
}

kernel void vectors(global float *out, float3 v, int2 w, float2 z) {
    out[0] = v.x; out[1] = v.y; out[2] = v.z; out[3] = w.x; out[4] = w.y; out[5] = z.x; out[6] = z.y;
}

kernel void triples(global float3 *p) { p[get_global_id(0)] += (float3)(1, 2, 3); }

kernel void wide(global float16 *p) { p[get_global_id(0)] += 1; }

kernel void ids(global int *out) {
    size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
    out[y * get_global_size(0) + x] = 100 * get_global_id(1) + get_global_id(0);
}

kernel void reverse(global float *x, local float *tile) {
    size_t i = get_local_id(0);
    tile[i] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - i];
}

kernel void is_null(global int *out, global const void *p) { *out = p == 0; }

kernel void spin(global float *out, long rounds) {
    float x = 0;
    for (long i = 0; i < rounds; i++) x = x * 0.5f + 1;
    *out = x;
}
