"""Arrays as memory: forms, pools, and the ways to and from the host."""
