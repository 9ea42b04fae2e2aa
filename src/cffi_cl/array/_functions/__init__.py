"""The array class and its functions, grouped as the Array API standard groups them."""
