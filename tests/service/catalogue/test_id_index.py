import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kni.service.catalogue.id_index import IdIndex


@given(st.lists(st.integers(0, 2**64 - 1), min_size=3, unique=True), st.data())
def test_hashes_are_found_as_in_a_dict(values, data):
    """Hypothesis favours small numbers, which all share one slot."""
    cuts = st.lists(st.integers(1, len(values)), min_size=2, max_size=2)
    trained, known = sorted(data.draw(cuts))
    hashes = np.array(values, np.uint64)
    before = IdIndex(hashes[:trained])
    for table, size in (before.grown(hashes[trained:known]), known), (before, trained):
        expected = [*range(size)] + [-1] * (len(values) - size)
        assert table.positions(hashes).tolist() == expected
