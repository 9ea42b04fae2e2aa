kernel void poke(global float *x, int at) { x[at] = 1; }
kernel void poke_byte(global uchar *x, int at) { x[at] = 0; }
kernel void poke_vector(global float4 *x, int at) { x[at].y = 0; }
kernel void poke_const(global const float *x, int at) { ((global float *)x)[at] = 1; }
kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }
kernel void copy(global const float *x, global float *y) {
    y[get_global_id(0)] = x[get_global_id(0)];
}
kernel void count(global int *total) { atomic_inc(total); }

// Its result depends on whether the two are the same memory.
kernel void through(global float *a, global const float *b, int at) {
    *(volatile global float *)(a + at) = 5;
    a[0] = *(volatile global const float *)b + 1;
}

kernel void link(global ulong *table, global float *x) { table[0] = (ulong)x; }
kernel void follow(global const ulong *table, int at) { ((global float *)table[0])[at] = 7; }

kernel void await_flag(volatile global int *flag) {
    for (long turn = 0; !atomic_or(flag, 0) && turn < 10000000000; turn++) {}
    flag[1] = flag[0];
}
