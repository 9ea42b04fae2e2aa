typedef struct { char tag; float3 at; double mass[2]; short id; } Body;
typedef struct __attribute__((packed)) { char a; int b; } Tight;
typedef unsigned int count;

int __spirv_SpecConstant(int, int) __attribute__((overloadable));
float __spirv_SpecConstant(int, float) __attribute__((overloadable));
bool __spirv_SpecConstant(int, bool) __attribute__((overloadable));

__attribute__((noinline)) float helper(float x) { return x * 1e-42f + fma(x, 0.1f, -0.0f); }

kernel void scale(global float *out, global const float *x, float a, uint n, count m) {
    size_t i = get_global_id(0);
    if (i < n) out[i] = a * x[i] + (m >> 31);
}

kernel void weigh(global Body *bodies, Body extra, global Tight *tight) {
    bodies[1].mass[1] = extra.at.z + extra.id + tight->b;
}

__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void reverse(global int *x, local int *tile, constant int2 *add) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_xchg(x + get_global_id(0), tile[3 - get_local_id(0)] + add->y);
}

kernel void tuned(global float *out) {
    *out = __spirv_SpecConstant(3, false) ? __spirv_SpecConstant(1, 7) * __spirv_SpecConstant(2, 0.5f) : -1;
}

kernel void literals(global double *out, global half *h, long key, global void *unused) {
    switch (key) {
    case -1: *out = INFINITY; break;
    case 0x100000000: out[1] = as_float(0x7fc00123) * helper(*out); break;
    case 5: out[2] = 4.9e-324; printf("say \"%d\" \\ é\n", 1); break;
    default: vstore_half_rtz(vload_half(0, h) - 0.1f, 1, h);
    }
}

kernel void sample(global float4 *out, read_only image2d_t image, sampler_t how) {
    *out = read_imagef(image, how, (float2)(0.5f, 0.5f));
}
