"""Finding drivers, and calling them only where that is safe."""
