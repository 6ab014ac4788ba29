"""The ranker, which turns any model's score, live counts and context into a click rate.

`timeline` gives the counts as they stood before each row, and `network` learns click rates from
them. `context_effects` finds which contexts suit all items, and which suit each item.
"""
