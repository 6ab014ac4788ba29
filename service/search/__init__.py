"""Top-k inner-product search over the catalogue: exact, approximate, or on a GPU."""
