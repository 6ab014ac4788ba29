import pytest


@pytest.fixture
def warnings(read):
    def warnings(*arguments, **named):
        lines = read(*arguments, **named).describe()
        return [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning: ")]

    return warnings


@pytest.mark.parametrize(
    ("values", "role"),
    [(["0", "1"], "label"), (["False", "True"], "label"), (["impression", "click"], "event")],
)
def test_an_unused_column_that_may_say_what_is_positive(values, role, warnings):
    text = "user,item,the outcome\n" + "".join(f"u,a,{value}\n" for value in values)
    [warning] = warnings(text)
    assert warning.endswith(f"add --{role}-column 'the outcome'")
    assert not warnings(text, **{f"{role}_column": "none"})


def test_other_unused_columns_raise_no_warning(warnings):
    assert not warnings("user,item,price,shop\nu,a,1,x\nu,b,2,y\n")
    assert not warnings("user,item,rating,verified\nu,a,5,0\nu,b,2,1\n")


def test_ids_that_may_mean_nobody(read, warnings):
    text = "user,item\nNULL,a\nNULL,b\n\\N,a\nnan,a\nnull,a\n"
    assert read(text).interactions.user.values == ["NULL", "nan", "null"]
    assert "(skipped: 1 with no user)" in read(text).describe()[0]
    [warning] = warnings(text)
    assert "one user: 'NULL' (2 rows), 'nan' (1 row), 'null' (1 row);" in warning


def test_ids_with_and_without_a_decimal_point(warnings):
    [warning] = warnings("user,item\n17850.0,1.0\n17850,2\n3.0,2\n")
    assert "'17850' and '17850.0' are read as different users (1 such pair)" in warning


def test_a_first_row_that_may_be_a_header(warnings):
    text = "wer,was\nann,hat\nbob,hat\n"
    [warning] = warnings(text)
    assert "the first row ('wer', 'was') is read as data" in warning
    assert not warnings(text, user_column="wer", item_column="was")
    assert not warnings("ann,hat\nbob,hat\n")
