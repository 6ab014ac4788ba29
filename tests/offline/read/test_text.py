import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

PAIRS = [("u1", "007"), ("u2", "7")]


@pytest.mark.parametrize(
    "text",
    [
        "user\titem\nu1\t007\nu2\t7\n",
        "user|item\nu1|007\nu2|7",
        "u1 007\nu2 7\n",
        "# Who met what\nu1 007\nu2 7\n",
        "  user   item\n    u1    007\n    u2      7  \n",
        '"user" "item"\n"u1" "007"\n"u2" "7"\n',
        "user,item\ru1,007\ru2,7\r",
        "user,item\r\nu1,007\nu2,7\r\n",
        'user , item\n u1, "007"\n   \n\nu2 ,7,\n,\n',
        "sep=;\nuser;item\nu1;007\nu2;7\n",
        "User and item report\nDate,2026-03-01\nUser,admin\n\nuser,item\nu1,007\nu2,7\n",
        "user,item\nu1,007\nuser,item\nu2,7\n",
        ",user,item\n0,u1,007\n1,u2,7\n",
        'user,item,note\nu1,007,"two\nlines, and a ""quote"""\nu2,7,\n',
        '"User-ID";"ISBN";"Note"\n"u1";"007";"a \\"b\\""\n"u2";"7";""\n',
        'user\titem\tnote\nu1\t007\t"Heat" again\nu2\t7\t"open\n',
        gzip.compress(b"u1::007\nu2::7\n", mtime=0),
    ],
)
def test_ways_to_write_a_table(text, read, rows):
    assert rows(read(text).interactions) == PAIRS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(encoding, read, rows, refusal):
    content = "user,item\nzoë,€5\n".encode(encoding)
    assert "--encoding" in refusal(read, content)
    assert rows(read(content, encoding=encoding).interactions) == [("zoë", "€5")]
    assert "'utf-9' is unknown" in refusal(read, content, encoding="utf-9")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item\nu1,a\nu2,b,c\n", "line 3: 'u2,b,c' has too many cells"),
        ("user,item,label\nu1,a,1\n\nu2,b", "line 4: 'u2,b' has too few cells"),
        ('user,item\nu1,"a\nu2,b\n', "line 2: 'u1,\"a\\nu2,b' has a stray quote"),
        ('user,item,x\nu1,a,"\n\n"\nu2\n', "line 5: 'u2' has too few cells"),
        ('Title\n\nuser,item,qty\nu1,a,"\n1"\n\n  \n,,\nu2,b,x\n', "line 9, column 'qty': 'x'"),
        ("\n \n", "is empty"),
        ("user,item\n".encode("utf-16-le"), "--encoding utf-16"),
        (gzip.compress(b"user,item\nu1,a\n", mtime=0)[:-9], "log.csv is damaged"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(text, message, read, refusal):
    assert message in refusal(read, text)


def test_a_fault_far_beyond_the_sample_is_placed(read, refusal):
    lines = [f"u{n % 999},i{n},1\n" for n in range(300_000)]
    lines[250_000] = "u,i,maybe\n"
    message = refusal(read, "user,item,label\n" + "".join(lines))
    assert "line 250002, column 'label': 'maybe' is not a label" in message


def test_a_long_file_keeps_its_order(read):
    text = "user,item,timestamp\n" + "".join(f"u{n % 999},i{n % 77},{n}\n" for n in range(300_000))
    found = read(text).interactions
    assert found.time.tolist() == list(range(300_000))
    assert found.user.values[found.user.codes[-1]] == f"u{299_999 % 999}"


ids = st.text("07aé李 ,;:|'\"\\\t\n%$?-.", min_size=1, max_size=6).filter(
    lambda s: s == s.strip() and s not in ("0", "-") and not s.endswith(".0")
)


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    pairs=st.lists(st.tuples(ids, ids), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_ids_survive_a_csv_writer(pairs, separator, quoting, read, rows):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("user", "item"), *pairs])
    found = read(text.getvalue()).interactions
    assert rows(found) == pairs
    assert found.user.values == sorted({user for user, _ in pairs})
