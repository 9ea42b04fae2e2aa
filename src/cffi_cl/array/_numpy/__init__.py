"""NumPy's functions beyond the Array API standard, a module for each family."""
