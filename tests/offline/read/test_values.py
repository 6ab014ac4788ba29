import math

import pytest


def column(name, *values):
    return f"user\titem\t{name}\n" + "".join(f"u\ta{at}\t{v}\n" for at, v in enumerate(values))


@pytest.mark.parametrize(
    ("ratings", "threshold", "positive"),
    [
        ([5, 3.5, 3], 3.5, [True, True, False]),
        ([4.5, 3.4], 3.5, [True, False]),
        ([10, 7, "6,5"], 7, [True, True, False]),
        ([100, 70, 69], 70, [True, True, False]),
    ],
)
def test_seventy_percent_of_the_top_is_positive(ratings, threshold, positive, read):
    found = read(column("rating", *ratings)).interactions
    assert (found.positive_rating, found.positive.tolist()) == (threshold, positive)
    assert found.rated.all()


def test_the_threshold_may_be_set_even_to_zero(read):
    found = read(column("rating", 0, 10), positive_rating=0).interactions
    assert (found.positive_rating, found.positive.tolist()) == (0, [True, True])


@pytest.mark.parametrize("ratings", [[1, 3, 13883], [99, *[4, 5] * 15]])
def test_ratings_on_no_scale_are_refused(ratings, read, refusal):
    assert "do not look like one scale" in refusal(read, column("rating", *ratings))


@pytest.mark.parametrize(
    ("ratings", "unrated", "rated"),
    [
        ([-1, 10, 1], None, [False, True, True]),
        ([-1, 1, 0], None, [True] * 3),
        ([-1, 5, -5], None, [True] * 3),
        ([-1, 10, 1], math.nan, [True] * 3),
        ([0, 0, 9], 0, [False, False, True]),
        ([99, -1, 9], 99, [False, True, True]),
    ],
)
def test_a_rating_that_means_not_rated_is_a_click(ratings, unrated, rated, read):
    found = read(column("rating", *ratings), unrated=unrated).interactions
    assert found.rated.tolist() == rated
    assert found.positive[~found.rated].all()


@pytest.mark.parametrize("ratings", [[0, 0, 9], [0] * 20 + [1] + [8] * 40])
def test_a_flood_of_zeros_needs_the_flag(ratings, read, refusal):
    assert "add --unrated 0" in refusal(read, column("rating", *ratings))
    assert read(column("rating", *ratings), positive_rating=0).interactions.positive.all()


def test_counts_are_not_ratings(read):
    dataset = read(column("Quantity", 1, "1,200", 0, -2))
    assert dataset.interactions.positive.tolist() == [True, True, False, False]
    assert dataset.interactions.positive_rating is None


def test_labels(read):
    found = read(column("click", 1, 0, "1.0", "TRUE", "no", -1)).interactions
    assert found.positive.tolist() == [True, False, True, True, False, False]


def test_a_label_comes_before_a_rating(read):
    found = read("user,item,label,rating\nu,a,1,1\nu,b,,5\nu,c,0,\n").interactions
    assert found.positive.tolist() == [True, True, False]
    assert found.rated.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("name", "value"),
    [("label", 2), ("label", 0.4), ("rating", "NaN"), ("rating", "inf"), ("qty", "two")],
)
def test_a_bad_value_is_placed(name, value, read, refusal):
    assert f"log.csv, line 3, column '{name}': '{value}'" in refusal(read, column(name, 1, value))


def test_a_row_with_no_rating_is_a_click(read):
    dataset = read(column("rating", 5, 1, "", r"\N"))
    assert dataset.interactions.positive.tolist() == [True, False, True, True]
    assert dataset.interactions.rated.tolist() == [True, True, False, False]
    assert "log.csv: 2 rows with no rating, read as clicks" in dataset.describe()


@pytest.mark.parametrize(("name", "value"), [("label", 1), ("event", "view")])
def test_a_missing_label_or_event_is_refused(name, value, read, refusal):
    assert f"line 3, column '{name}': an empty cell" in refusal(read, column(name, value, ""))


@pytest.mark.parametrize("name", ["was_clicked", "hasClicked", "is_liked"])
def test_names_of_labels(name, read):
    assert read(column(name, 0, 1)).interactions.positive.tolist() == [False, True]


def test_a_type_column_holds_events_only_if_its_values_say_so(read, refusal):
    text = column("type", "impression", "click", "dislike")
    assert "whether 'dislike', 'impression' events are positive" in refusal(read, text)
    found = read(text, event_labels={"click": True, "*": False}).interactions
    assert found.positive.tolist() == [False, True, False]
    assert read(text, event_column="none").interactions.positive.all()
    assert "not used: 'type'" in read(column("type", "film", "series")).describe()[0]


def test_each_event_type_is_counted_and_explained(read):
    text = column("event", "click", "view", "view", "ping")
    assert read(text, event_labels={"click": True, "view": False, "*": None}).describe()[1] == (
        "log.csv: events are 2 'view' (negative), 1 'click' (positive), 1 'ping' (skipped); "
        "--event-labels changes what each means"
    )


def test_event_types(read, refusal):
    assert read(column("event", "view", "Add to cart")).interactions.positive.all()
    text = column("EVENT_TYPE", "Buy", "shown", "won't")
    assert "whether 'shown', \"won't\" events are positive" in refusal(read, text)
    dataset = read(text, event_labels={"buy": True, "shown": False, "*": None})
    assert dataset.interactions.positive.tolist() == [True, False]
    assert "1 of a skipped event type" in dataset.describe()[0]


def test_events_of_which_some_are_ratings(read):
    text = "user,item,event,rating\nu,a,view,\nu,b,rate,1\nu,c,rate,5\n"
    assert read(text).interactions.positive.tolist() == [True, False, True]


def test_what_was_understood(read):
    dataset = read(
        "Customer,SKU,stars,date,shop\n"
        "u,a,5,2026-03-01,x\nu,a,5,2026-03-02,x\nv,b,1,,x\nv,,5,2026-03-09,x\n",
        kg="a,by,Ann\n",
        items="sku,title,colour\na,Hat,red\nc,Cap,red\n",
        social="user,friend\nu,w\n",
    )
    assert dataset.describe() == [
        "log.csv: 3 rows (skipped: 1 with no item); user from column 'Customer', "
        "item from column 'SKU', rating from column 'stars', time from column 'date'; "
        "not used: 'shop'",
        "Ratings run from 1 to 5; 3.5 or more is positive "
        "(70% of 5; --positive-rating changes that)",
        "items.csv: 2 rows; item from column 'sku', title from column 'title'; "
        "attributes from 'colour'",
        "kg.csv: 1 row; no header, so head from column 1, relation from column 2, "
        "tail from column 3",
        "social.csv: 1 row; user from column 'user', friend from column 'friend'",
        "Interactions: 2 users, 2 items, 2 distinct pairs; positive in 2 of 3 rows (66.7%)",
        "Times: 2026-03-01T00:00:00Z to 2026-03-02T00:00:00Z; none in 1 row",
        "Graph: 1 fact, 1 relation; touches 1 of 2 items (50.0%)",
        "Catalogue: 2 items; covers 1 of 2 items (50.0%); in the graph: 'colour'",
        "Social: 1 friendship; touches 1 of 2 users (50.0%)",
    ]
