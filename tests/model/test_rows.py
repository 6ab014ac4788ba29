import numpy as np

from kni.model.data.graph import Rows


def test_no_rows_have_an_empty_history():
    """A small shop may hold out no user who has an earlier row."""
    ids, flags = np.zeros(0, np.int32), np.zeros(0, np.bool_)
    assert Rows.plain(ids, ids, flags, flags, np.zeros(0)).history_order().tolist() == []
