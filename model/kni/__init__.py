"""The default model: a KNI that represents a user only by what they did.

`encoder` makes the items' vectors. For an ordered log, `next_event` trains them with
`sequence_head`, and with `repeat_head` if items come back. For a log with no order, `objective`
trains them from a `spectral` start, for `head`. On held-out rows, `adaptation` then fits a few
numbers of the `bias`, such as the weight of the `forecast`. `model` joins them.
"""
