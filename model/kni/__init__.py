"""The default model: a factorised KNI that represents a user only by their liked items.

`spectral` gives the item embeddings a spectral start, `objective` trains them, and `adaptation`
fits the dozen numbers of `head` and `bias` on held-out rows, with `forecast`'s help if they are
the latest. `model` joins them.
"""
