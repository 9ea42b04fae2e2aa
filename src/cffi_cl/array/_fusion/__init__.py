"""`@xp.fuse`: defers a function's operations, runs them in few kernels, and replays those."""
