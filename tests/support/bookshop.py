"""A shop whose items have only text. Each reader keeps to one topic, and most books are rare."""

import numpy as np

from support.training import write_csv

TOPICS = {
    "sea": ["sailing", "ocean", "harbour", "whale", "tide", "lighthouse"],
    "food": ["baking", "soup", "spices", "bread", "kitchen", "cheese"],
    "space": ["宇宙", "火星", "銀河", "惑星", "天文", "月面"],
    "garden": ["розы", "теплица", "семена", "газон", "цветы", "урожай"],
}
BOOKS = {topic: [f"{topic}{number}" for number in range(60)] for topic in TOPICS}
READERS = {topic: [f"{topic}-reader{number}" for number in range(60)] for topic in TOPICS}


def topic_of(item):
    return item.rstrip("0123456789")


def write_log(folder, likes=3):
    rng = np.random.default_rng(0)
    rows = [
        (reader, book)
        for topic in TOPICS
        for reader in READERS[topic]
        for book in rng.choice(BOOKS[topic], likes, replace=False)
    ]
    return write_csv(folder / "log.csv", "user,item", rows)


def write_books(folder, column, cell):
    """`cell` gives that column's value, from a book's topic and a random generator."""
    rng = np.random.default_rng(1)
    rows = [(book, cell(topic, rng)) for topic in TOPICS for book in BOOKS[topic]]
    return write_csv(folder / f"{column}.csv", f"item,{column}", rows)


def title(topic, rng):
    return " ".join([*rng.choice(TOPICS[topic], 2, replace=False), rng.choice(["guide", "atlas"])])
