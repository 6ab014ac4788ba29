"""The file of users' attributes."""

import json

import numpy as np
import pytest

from kni.offline.read import read_dataset
from kni.offline.read.parsed import Column


@pytest.fixture
def users(write):
    def users(text, log="user,item\nu,a\nv,b\nx,b\n", **sides):
        return read_dataset([write("log.csv", log)], users=write("users.csv", text), **sides)

    return users


def table(dataset):
    return {"ids": dataset.users.ids} | {
        name: np.array(f.values)[f.codes].tolist() if isinstance(f, Column) else f.tolist()
        for name, f in dataset.users.attributes.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "user,plan,spend\nv,free,1\nu,pro,2.5\nw,pro,3\nv,pro,4\n,pro,9\nz,free,5\nTotal,,24.5\n",
        "\ufeffCustomers\r\n\r\nplan;Customer ID;spend\r\n pro ;u;2,5\r\n;;\r\npro;v;4\r\n"
        "plan;Customer ID;spend\r\npro;w;3\r\nfree;z;5\r\n",
        ",login,plan,spend\n0,u,pro,$2.50\n1,v,pro,$4\n2,w,pro,$3\n3,z,free,$5\n",
        json.dumps(
            [
                {"id": user, "plan": plan, "spend": spend, "address": {"street": "1 High St"}}
                for user, plan, spend in zip(
                    "uvwz", ["pro", "pro", "pro", "free"], [2.5, 4, 3, 5], strict=True
                )
            ]
        ),
    ],
)
def test_files_as_people_save_them(users, text):
    found = users(text)
    assert table(found) == {
        "ids": ["u", "v", "w", "z"],
        "plan": ["pro", "pro", "pro", "free"],
        "spend": [2.5, 4, 3, 5],
    }
    assert "Users: 4; covers 2 of 3 users (66.7%)" in found.describe()


def test_the_ids_are_the_column_that_matches_the_log(users):
    found = users("customer_id,email,age\n1,a@b.co,30\n2,c@d.co,40\n", "email,item\na@b.co,a\n")
    assert table(found) == {"ids": ["a@b.co", "c@d.co"], "age": [30, 40]}


def test_a_file_without_a_header(users):
    found = users("1|24|M\n2|53|F\n3|23|M\n", "user,item\n1,a\n")
    assert table(found) == {"ids": list("123"), "column_2": [24, 53, 23], "column_3": list("MFM")}


def test_personal_and_useless_columns_are_left_out(users):
    header = "user,First Name,Phone,Address Line 1,login,bio,card,site,blank,plan_name,income"
    lines = [
        f"{user},Ann,555,High St,{n % 2}@b.co,Hi {user},4470000000{n},shop,,{'ab'[n % 2]},{n}00"
        for n, user in enumerate("uvwx", 1)
    ]
    found = users("\n".join([header, *lines]))
    assert list(found.users.attributes) == ["plan_name", "income"]
    assert "'First Name', which identifies a person" in found.notes[-1]
    assert "'login', which holds e-mail addresses; 'bio', which is nearly unique" in found.notes[-1]


def test_several_files_and_erasures(write):
    lines = [{"type": "kni-export", "version": 2}, {"type": "erasure", "user": "v", "received": 1}]
    files = [write("log.csv", "user,item\nu,a\nv,a\n")]
    files.append(write("export.jsonl", "\n".join(map(json.dumps, lines))))
    write("users/a.csv", "user,age,plan\nu,30,pro\nv,40,free\nx,20,pro\n")
    write("users/b.csv", "Age,user\n50,w\n")
    found = read_dataset(files, users="users", social=write("social.csv", "user,friend\nz,u\n"))
    assert table(found) == {"ids": list("uwx"), "age": [30, 50, 20], "plan": ["pro", "", "pro"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,age\nu1,30\nu2,40\n", "lists none of the users in the interactions: it has 'u1'"),
        ("login,height\nu1,170\nu2,180\n", "has no column with users of the interactions"),
        ("user,age,Age\n30,1,2\n", "two columns called 'Age'"),
        ("user,age\n", "has a header but no rows"),
    ],
)
def test_refusals(users, refusal, text, message):
    assert message in refusal(users, text, "user,item\n30,a\n")
