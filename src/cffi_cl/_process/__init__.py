"""All that touches the whole process: signals, stacks, threads, exit and fork."""
