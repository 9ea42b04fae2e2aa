"""Host arrays, buffers, images, shared memory, and the transfers between them."""
