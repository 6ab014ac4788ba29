"""The items of a release as they are now: ids, attributes, vectors and popularity."""
