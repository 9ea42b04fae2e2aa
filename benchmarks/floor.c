/* What plain C reaches. The benchmark hands it the loader's functions, so it needs no header. */
#include <stddef.h>

typedef int set_arg_t(void *, unsigned, size_t, const void *);
typedef int launch_t(void *, void *, unsigned, const size_t *, const size_t *, const size_t *,
                     unsigned, const void *, void *);
typedef int transfer_t(void *, void *, unsigned, size_t, size_t, void *, unsigned, const void *,
                       void *);

/* With set_arg, argument 3 changes before each launch. */
int launches(set_arg_t *set_arg, launch_t *launch, void *queue, void *kernel, size_t items,
             long count) {
    int status = 0;
    for (long i = 0; i < count && !status; i++) {
        float value = (float)(i & 1023);
        if (set_arg)
            status = set_arg(kernel, 3, sizeof value, &value);
        status |= launch(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    }
    return status;
}

int transfers(transfer_t *transfer, void *queue, void *buffer, void *host, size_t bytes,
              long count) {
    int status = 0;
    for (long i = 0; i < count && !status; i++)
        status = transfer(queue, buffer, 1, 0, bytes, host, 0, NULL, NULL);
    return status;
}
