import json

import pytest

from kni.offline.read import ReadOptions, read_dataset, read_interactions


def event(user, item, received, **more):
    line = {"type": "event", "user": user, "item": item, "label": 1, "rating": None}
    return line | {"timestamp": received, "id": item, "received": received} | more


def change(item, received, title=None, attributes=None, hidden=None):
    line = {"type": "item", "item": item, "title": title, "attributes": attributes}
    return line | {"hidden": hidden, "received": received}


def erasure(user, received):
    return {"type": "erasure", "user": user, "received": received}


@pytest.fixture
def export(write):
    def export(*lines, name="export.jsonl", version=1):
        every = [{"type": "kni-export", "version": version}, *lines]
        return write(name, "".join(json.dumps(line) + "\n" for line in every))

    return export


def test_a_log_and_an_export_mix(export, write, rows):
    live = export(
        event(" u ", "b", 20, timestamp=1767225600.5),
        event("v", "c", 21, label=0),
        event("v", "d", 22, label=None, rating=3),
    )
    found = read_interactions([live, write("log.csv", "user,item\nu,a\n")])
    assert rows(found) == [(" u ", "b"), ("v", "c"), ("v", "d"), ("u", "a")]
    assert found.positive.tolist() == [True, False, False, True]
    assert found.rated.tolist() == [False, False, True, False]
    assert (found.time[0], found.positive_rating) == (1767225600.5, 3.5)


def test_a_log_sets_the_scale(export, write):
    live = export(event("v", "d", 22, label=None, rating=3))
    found = read_interactions([write("log.csv", "user,item,rating\nu,a,3\n"), live])
    assert found.positive_rating == 2.1


def test_a_stray_live_rating_does_not_move_a_logs_scale(export, write):
    live = export(event("v", "d", 22, label=None, rating=1000))
    found = read_interactions([write("log.csv", "user,item,rating\nu,a,5\n"), live])
    assert found.positive_rating == 3.5


@pytest.mark.parametrize("rating", [1, 10, 1e308])
def test_live_ratings_alone_use_the_threshold_of_the_service(rating, export, write):
    live = export(event("v", "d", 22, label=None, rating=rating))
    files = [write("log.csv", "user,item\nu,a\n"), live]
    assert read_interactions(files).positive_rating == 3.5
    assert read_interactions(files, ReadOptions(positive_rating=8)).positive_rating == 8


def test_overlapping_exports_count_an_event_once(export, rows):
    unnamed = event("w", "c", 3, id=None)
    shared = [event("u", "a", 1), unnamed, unnamed]
    later = [event("v", "a", 2), event("u", "a", 4, id="again")]
    found = read_interactions([export(*shared, name="1"), export(*shared, *later, name="2")])
    assert rows(found) == [("u", "a"), ("w", "c"), ("w", "c"), ("v", "a"), ("u", "a")]


def test_an_erasure_reaches_every_file_whatever_a_logs_clock_says(export, write, rows):
    log = write("log.csv", "user,item,time\nu,early,5\nu,at,10\nu,untimed,\nu,late,11\nv,a,1\n")
    old = export(event("u", "future", 9, timestamp=99, id="e"), erasure("u", 2), name="old")
    new = export(erasure("u", 10), event("u", "backdated", 12, timestamp=1, id="e"), name="new")
    dataset = read_dataset([log, old, new], social=write("social.csv", "v,u\nv,w\n"))
    assert rows(dataset.interactions) == [("v", "a"), ("u", "backdated")]
    assert dataset.interactions.item.values == ["a", "backdated"]
    assert dataset.interactions.erased_at == {"u": 10}
    assert rows(dataset.social) == [("v", "w")]
    assert "Skipped 5 rows of erased users" in dataset.describe()


def test_another_runs_erasures_and_threshold_apply(write, rows):
    valid = write("valid.csv", "user,item,rating\nu,a,5\nv,a,5\n")
    found = read_interactions([valid], ReadOptions(positive_rating=7), {"u": 10})
    assert (rows(found), found.positive.tolist()) == ([("v", "a")], [False])


def test_catalogue_changes_apply_in_the_order_received(export, write, rows):
    items = write("items.csv", "item,title,genre,year\na,Old,War|Epic,1990\nb,Kept,War,1991\n")
    live = export(
        change("a", 3, attributes={"genre": ["Comedy", "A|B"]}),
        change("a", 2, "Second", {"genre": ["Drama"], "year": []}),
        change("a", 1, "First", {"year": ["2000"]}),
        change("b", 4),
        change("new", 5, attributes={"it's": ["x"]}),
    )
    catalogue = read_dataset([write("log.csv", "u,a\n"), live], items=items).catalogue
    assert catalogue.titles == {"a": "Second", "b": "Kept", "new": None}
    assert rows(catalogue.attributes) == [
        ("a", "genre", "A|B"),
        ("a", "genre", "Comedy"),
        ("b", "genre", "War"),
        ("b", "year", "1991"),
        ("new", "it's", "x"),
    ]


def test_the_latest_word_on_hiding_holds(export):
    live = export(
        event("u", "a", 1),
        change("a", 2, hidden=True),
        change("a", 3, "Renamed"),
        change("b", 5, hidden=False),
        change("b", 4, hidden=True),
        change("c", 6),
    )
    assert read_dataset([live]).catalogue.hidden == {"a"}


def test_an_export_alone(export, rows):
    dataset = read_dataset([export(event("u", "a", 1), change("a", 2, "A"))])
    assert (rows(dataset.interactions), dataset.catalogue.titles) == ([("u", "a")], {"a": "A"})


def test_an_export_with_no_events(export, write, refusal):
    dataset = read_dataset([write("log.csv", "u,a\n"), export()])
    assert (len(dataset.interactions.time), dataset.catalogue) == (1, None)
    assert "no interactions" in refusal(read_dataset, [export()])


def test_a_newer_export_is_refused(export, refusal):
    message = refusal(read_dataset, [export({"type": "novel"}, version=3)])
    assert "version 3, and this kni reads up to version 2; upgrade kni" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"type": "novel"}, "is not a type of line"),
        ({"type": "erasure", "user": "u"}, "needs a time in 'received'"),
        (event(None, "a", 1), "needs a user"),
        (event("u", "a", 1, rating=4), "needs either a label"),
    ],
)
def test_a_damaged_line_is_placed(line, message, export, refusal):
    found = refusal(read_dataset, [export(line)])
    assert "export.jsonl, line 2" in found
    assert message in found
