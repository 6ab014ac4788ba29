"""The Python API: `Recommender` on a bundle, and `Client` and `AsyncClient` on a server.

Each method is written once, in `reads` or `writes`, as a function that returns a `Call` and does no
input or output. The three classes differ only in how they carry a call out.
"""
