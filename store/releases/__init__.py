"""Bundles that were published to a store, and the pointer that says which of them serve."""
