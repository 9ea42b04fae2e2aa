"""The array class, with its operators, its attributes and what NumPy does with it."""
