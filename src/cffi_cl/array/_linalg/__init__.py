"""What is behind `xp.linalg`."""
