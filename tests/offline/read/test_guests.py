"""Who a row's user is, where its id is missing, a placeholder, or a float."""

import json

import pytest

from kni.offline.read import ReadOptions, read_dataset, read_interactions, summarise


def log(*users):
    return "user,item\n" + "".join(f"{user},i{at}\n" for at, user in enumerate(users))


@pytest.mark.parametrize("none", ["", "0", "0.0", "-1", "NULL", "Guest", "(not set)"])
def test_each_row_falls_back_to_its_next_id(none, read, rows):
    text = f"email,user_id,anonymous_id,item\ne,7,x,a\ne,{none},x,a\nf,{none},null,a\n,{none},,b\n"
    found = read(text).interactions
    assert rows(found.without_guests()) == [("7", "a"), ("x", "a"), ("f", "a")]
    assert summarise(found).guest_rows == 1


def test_an_id_that_many_customers_share_is_no_fallback(read):
    text = "customer_id,device_id,item\n1,till,a\n2,till,a\n3,till,a\n,till,b\n"
    assert read(text).interactions.named_users == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("users", "guests", "named"),
    [
        ([0] * 6 + [1] * 3 + [2], None, ["0", "1", "2"]),
        ([0] * 7 + [1] * 2 + [2], None, ["1", "2"]),
        ([0] * 7 + [1] * 2 + [2], (), ["0", "1", "2"]),
        (["nan", "17850.0", "3.0"], None, ["17850", "3"]),
        (["NA", "ann"], None, ["NA", "ann"]),
        (["walk-in", "0", "9.0"], ("Walk-in", "9"), ["0"]),
    ],
)
def test_an_id_that_behaves_like_one_person_is_one(users, guests, named, read):
    assert read(log(*users), guests=guests).interactions.named_users == named


def test_a_guests_rows_count_for_their_basket(read, write):
    text = "order_id,user,item\n1,0,a\n1,0,b\n2,0,c\n,,c\n,,a\n3,5,a\n,,Total\n"
    dataset = read(text)
    found, summary = dataset.interactions, summarise(dataset.interactions)
    assert (summary.users, summary.items, summary.positives, summary.baskets) == (1, 3, 6, 3)
    first, second, *others = found.user.codes.tolist()
    assert first == second
    assert len({first, *others}) == 5
    assert any(line.startswith("Guests: no user in 5 of 6 rows") for line in dataset.describe())
    measured = read_interactions([write("valid.csv", text)])
    assert (measured.user.values, measured.item.values) == (["5"], ["a"])


def test_a_log_of_guests_alone_is_refused(read, refusal):
    assert "--user-column" in refusal(read, log("", "guest"))


def test_float_users_are_whole_numbers_in_every_file(write, rows):
    erasure = {"type": "erasure", "user": "4.0", "received": 1}
    export = "\n".join(map(json.dumps, [{"type": "kni-export", "version": 2}, erasure]))
    files = [write("log.csv", log("1.0", "1", "1.10", "007.0", "4", "4.0")), write("live", export)]
    users, social = write("u.csv", "user,age\n1.0,3\n2,4\n"), write("s.csv", "1.0,2.0\n")
    dataset = read_dataset(files, users=users, social=social)
    assert [user for user, _ in rows(dataset.interactions)] == ["1", "1", "1.10", "007.0"]
    assert (dataset.users.ids, rows(dataset.social)) == (["1", "2"], [("1", "2")])
    assert dataset.interactions.erased_at == {"4": 1}


@pytest.mark.parametrize(
    ("logged", "listed", "items", "is_float"),
    [
        (["1.0", "2.0", "nan"], ["1", "2"], ["1", "2"], True),
        (["1", "2"], ["1.0", "2.0"], ["1", "2"], True),
        (["1.0", "2.0"], ["1", "1.0"], ["1.0", "2.0"], False),
        (["1.0", "1.10"], ["1.0"], ["1.0", "1.10"], False),
    ],
)
def test_items_are_floats_only_if_whole_files_are(logged, listed, items, is_float, read):
    text = "user,item\n" + "".join(f"u,{item}\n" for item in logged)
    dataset = read(text, items="item,title,x\n" + "".join(f"{i},T,y\n" for i in listed))
    assert (dataset.interactions.item.values, dataset.interactions.float_items) == (items, is_float)
    assert items[0] in dataset.catalogue.titles
    assert items[0] in dataset.catalogue.attributes.head.values


def test_held_out_rows_take_the_known_spelling(write):
    found = read_interactions([write("valid.csv", "u,1.0\nu,2\nu,3.0\n")], ReadOptions())
    assert found.spelled_as(["1", "2.0", "3", "3.0"]).item.values == ["1", "2.0", "3.0"]
