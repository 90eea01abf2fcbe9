"""Reading mesh files, and the geometry that is derived from them."""
