import duckdb
import pytest

from kni.offline.read import ReadOptions, read_interactions


@pytest.mark.parametrize(
    "header",
    [
        "visitorid,itemid,x",
        "Customer ID,Stock Code,x",
        "reviewerID,asin,x",
        "User-ID,ISBN,x",
        "userID,artistID,weight",
        "user_id,product_id,artist",
        "customer_no,SKU,username",
        "Email,Lineitem sku,Name",
        "member,sku,Email",
        "user_pseudo_id,item_id,x",
    ],
)
def test_usual_names(header, read, rows):
    assert rows(read(f"{header}\nu,a,900\n").interactions) == [("u", "a")]


def test_flags_name_columns_and_stay_text(read, rows):
    text = 'Kunde,"it\'s ""x""; --",item,Note\nu,a,z,5\nv,b,z,1\n'
    found = read(text, user_column="kunde", item_column='it\'s "x"; --', rating_column="4")
    assert rows(found.interactions) == [("u", "a"), ("v", "b")]
    assert found.interactions.positive.tolist() == [True, False]


def test_a_column_can_be_left_out(read):
    found = read("user,item,rating\nu,a,good\n", rating_column="none").interactions
    assert (found.positive.tolist(), found.rated.tolist()) == ([True], [False])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,customer,item\nu,c,a\n", {}, "'user' and 'customer' could each be the user"),
        ("user,item,date,time\nu,a,1,2\n", {}, "choose one with --time-column"),
        ("user,item,item\nu,a,b\n", {"item_column": "item"}, "columns 2 and 3 are both called"),
        ("user,item\nu,a\n", {"user_column": "buyer"}, "no column 'buyer' for --user-column"),
        ("user,item\nu,a\n", {"user_column": "1", "item_column": "1"}, "cannot be both"),
        ("kunde,artikel\n1,2\n", {}, "its columns are 'kunde', 'artikel'"),
        ("wer,was\nu1,a\nu2,b\n", {}, "say which it is with --user-column"),
        ("u1\nu2\n", {}, "no item column; it has 1 column and no header"),
        ("1,2,3,pv,1511544070\n", {}, "5 columns and no header"),
        ("1\t2\t13883\n1\t3\t5\n", {}, "--quantity-column 3"),
    ],
)
def test_never_a_guess(text, options, message, read, refusal):
    assert message in refusal(read, text, **options)


@pytest.mark.parametrize(
    ("text", "positive", "rated", "timed"),
    [
        ("0\t5\t1\n0\t6\t0\n", [True, False], False, False),
        ("196\t242\t3\t881250949\n186\t302\t5\t891717742\n", [False, True], True, True),
        ("u,a,2026-03-01 10:00\nu,b,2026-03-02 10:00\n", [True, True], False, True),
        ("u;a;4,5\nu;b;1,5\n", [True, False], True, False),
    ],
)
def test_positions_without_a_header(text, positive, rated, timed, read):
    found = read(text).interactions
    assert found.positive.tolist() == positive
    assert (found.rated.all(), (found.time > 0).all()) == (rated, timed)


def test_numbers_settle_a_wide_file_without_a_header(read, rows):
    found = read("9,a,3,u,1511544070\n", user_column="4", item_column="2", time_column="5")
    assert rows(found.interactions) == [("u", "a")]
    assert found.interactions.time.tolist() == [1511544070]


@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet"])
def test_a_flag_names_a_field_within_an_object(name, write, rows, refusal):
    write("log.jsonl", '{"userId": "u", "properties": {"sku": "007", "page": {"id": 5}}}\n')
    duckdb.execute("COPY (FROM 'log.jsonl') TO 'log.parquet'")

    def read(column):
        return rows(read_interactions([name], ReadOptions(item_column=column)))

    assert read("properties.sku") == read(None) == [("u", "007")]
    assert read("properties.page.id") == [("u", "5")]
    for wrong in ["properties", "properties.typo"]:
        assert "as in 'properties.sku'" in refusal(read, wrong)
