"""Text becomes the same terms however it is written, in any script."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.common.text import MAX_DESCRIPTION_LENGTH, plain_text, terms


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Men\N{RIGHT SINGLE QUOTATION MARK}s BOOTS, 42", ["men's", "boots", "42"]),
        ("Cafe\N{COMBINING ACUTE ACCENT} cr\xe8me", ["caf\xe9", "cr\xe8me"]),
        ("Salt &amp; pep\N{SOFT HYPHEN}per", ["salt pepper"]),
        ("كِتَاب", ["كتاب"]),
        ("Зимние сапоги", ["зимние", "сапоги"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("iPhone手机壳", ["iphone", "手机", "机壳"]),
        ("コーヒー 茶", ["コー", "ーヒ", "ヒー", "茶"]),
        ("น้ำดื่ม", ["ดื่ม"]),
    ],
)
def test_a_title_has_its_words(title, expected):
    assert set(expected) <= terms(title, None).keys()


def test_a_title_has_phrases_and_a_description_only_words():
    found = terms("Red nail polish", "Dries fast, red")
    assert list(found) == ["red", "nail", "polish", "red nail", "nail polish", "dries", "fast"]


@given(st.text(), st.lists(st.text(min_size=1), max_size=300).map(" ".join))
def test_a_description_is_bounded_and_never_outweighs_a_usual_title(title, description):
    of_title, both = terms(title, None), terms(title, description)
    added = [weight for term, weight in both.items() if term not in of_title]
    assert len(both) <= 128
    assert math.hypot(*added) < math.sqrt(max(len(of_title), 6))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>Warm</p><ul><li>wool</li><li>s<b>ilk</b></li></ul>", "Warm wool silk"),
        ("<style>p {color: red}</style>Tea<script>a < b</script><!-- note -->", "Tea"),
        ("Salt&nbsp;&amp; pepper<br/>mill", "Salt & pepper mill"),
        ("<![CDATA[<p>Oak</p>]]><![endif--><![]> desk", "Oak desk"),
        ("<a " * 33_000, ("<a " * 33_000)[:MAX_DESCRIPTION_LENGTH]),
        ("size < 5 cm, R&D", "size < 5 cm, R&D"),
        ("word " * 1000, ("word " * 1000)[:MAX_DESCRIPTION_LENGTH]),
    ],
    ids=lambda text: text[:20],
)
def test_html_is_stripped(html, text):
    assert plain_text(html) == text
