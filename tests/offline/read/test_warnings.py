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


def test_a_column_of_zeros_is_no_likely_label(warnings):
    zeros = "user,item,x\n" + "u,a,0.00\n" * 300
    assert not warnings(zeros)
    assert not warnings(zeros + "u,a,2.50\n")
    assert "--label-column x" in warnings(zeros + "u,a,1\n")[0]


def test_ids_that_may_mean_nothing(warnings):
    user, item = warnings("user,item\nnull,a\nnull,nan\nann,a\n")
    assert "'null' (2 rows) is read as one user; if it means no user, add --guests null" in user
    assert "is read as one item: 'nan'" in item


def test_items_with_and_without_a_decimal_point(warnings):
    [warning] = warnings("user,item\nu,1.0\nu,1\nv,2\n")
    assert "'1' and '1.0' are read as different items (1 such pair)" in warning


def test_a_first_row_that_may_be_a_header(warnings):
    text = "wer,was\nann,hat\nbob,hat\n"
    [warning] = warnings(text)
    assert "the first row ('wer', 'was') is read as data" in warning
    assert not warnings(text, user_column="wer", item_column="was")
    assert not warnings("ann,hat\nbob,hat\n")
