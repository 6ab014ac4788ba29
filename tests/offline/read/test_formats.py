from datetime import datetime

import duckdb
import pytest
import xlsxwriter

from kni.offline.read import ReadOptions, read_dataset, read_interactions

MARCH_1 = 1772323200


@pytest.fixture
def workbook(write):
    def workbook(**sheets):
        with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
            for name, lines in sheets.items():
                sheet = book.add_worksheet(name)
                for at, line in enumerate(lines):
                    sheet.write_row(at, 1, line)
        return "book.xlsx"

    return workbook


@pytest.fixture
def parquet(write):
    def parquet(query, name="data.parquet"):
        duckdb.sql(query).write_parquet(write(name, ""))
        return name

    return parquet


def test_a_shop_workbook(workbook, rows):
    day = datetime(2026, 3, 1)
    book = workbook(
        Notes=[["Exported by Sam"]],
        Orders=[
            [],
            ["Orders in March"],
            ["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "CustomerID"],
            [536365, "085123", 6, day, 17850],
            [536366, 71053, 600, day.replace(hour=12), 17851],
            ["C536367", 71053, -1, day, 17850],
            [536368, None, 1, day, 17850],
        ],
        Products=[["SKU", "Name", "Price"], [71053, "Lantern", 3.39]],
    )
    dataset = read_dataset([book], items=f"{book}#Products")
    assert rows(dataset.interactions) == [
        ("17850", "085123"),
        ("17851", "71053"),
        ("17850", "71053"),
    ]
    assert dataset.interactions.quantity.tolist() == [6, 600, -1]
    assert dataset.interactions.time.tolist() == [MARCH_1, MARCH_1 + 12 * 3600, MARCH_1]
    assert rows(dataset.catalogue.attributes) == [("71053", "Price", "3.39")]
    assert dataset.describe()[0].startswith("book.xlsx#Orders: 3 rows (skipped: 1 with no item)")


def test_two_fitting_sheets_need_a_choice(workbook, rows, refusal):
    book = workbook(May=[["user", "item"], ["u", "a"]], June=[["user", "item"], ["u", "b"]])
    assert "'May', 'June'; name one, as in book.xlsx#May" in refusal(read_interactions, [book])
    assert "has no sheet 'July'" in refusal(read_interactions, [f"{book}#July"])
    both = read_interactions([f"{book}#June", f"{book}#May"])
    assert rows(both) == [("u", "b"), ("u", "a")]


def test_a_bad_cell_is_placed_by_its_row_in_the_sheet(workbook, refusal):
    book = workbook(Log=[[], ["user", "item", "rating"], ["u", "a\nb", 4], [], ["u", "b", "ok"]])
    assert "book.xlsx, row 5, column 'rating': 'ok'" in refusal(read_interactions, [book])


def test_parquet_types(parquet, rows):
    path = parquet(
        """FROM (VALUES
            (17850.0::DOUBLE, 7, true, TIMESTAMPTZ '2026-03-01 02:00:00+02'),
            ('NaN', 8, true, NULL),
            (2, 9007199254740993, false, NULL)
        ) AS log(user, item, clicked, time)""",
        "it's [1]*.parquet",
    )
    found = read_interactions([path])
    assert rows(found) == [("17850", "7"), ("2", "9007199254740993")]
    assert found.positive.tolist() == [True, False]
    assert found.time[0] == MARCH_1


def test_partition_folders_are_columns(parquet):
    for event in ("buy", "shown"):
        parquet("SELECT 'u' AS user, 'a' AS item", f"log/event={event}/part-0")
    found = read_interactions(["log"], ReadOptions(event_labels={"buy": True, "shown": False}))
    assert found.positive.tolist() == [True, False]


def test_lists_are_attribute_values_but_not_ids(parquet, write, rows, refusal):
    items = parquet("SELECT 'a' AS item, ['x, y', 'z'] AS tag")
    dataset = read_dataset([write("log.csv", "u,a\n")], items=items)
    assert rows(dataset.catalogue.attributes) == [("a", "tag", "x, y"), ("a", "tag", "z")]
    baskets = write("baskets.jsonl", '{"user": [1, 2], "item": "a"}\n')
    assert "write one user per row" in refusal(read_interactions, [baskets])


@pytest.mark.parametrize(
    "text",
    [
        '{"user": 7, "item": "2026-03-01"}\n\n{"item": 12345678901234567890, "user": "007"}\n',
        '\ufeff[\n {"user": 7, "item": "2026-03-01", "it\'s": {}},\n'
        ' {"user": "007", "item": 12345678901234567890}\n]',
    ],
)
def test_json_ids_stay_as_written(text, read, rows):
    assert rows(read(text).interactions) == [("7", "2026-03-01"), ("007", "12345678901234567890")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"user":"u","item":"a"}\n\n{"item":"a","user":"u","time":"x"}', "log.csv, line 3"),
        ('{"user":"u","item":"a"}\n{"user":\n{"user":"u","item":"a"}', "Malformed JSON"),
        ("{}\n", "holds no JSON object with fields"),
        (b"PAR1 and no more", "log.csv cannot be read"),
        (b"PK\x03\x04 and no more", "not a workbook that can be opened"),
    ],
)
def test_broken_files(content, message, read, refusal):
    assert message in refusal(read, content)


def test_a_json_file_is_never_read_as_csv(write, refusal):
    path = write("log.jsonl", '// orders\n{"user": "u", "item": "a"}\n')
    assert "starts with '//', not with a JSON object" in refusal(read_interactions, [path])
