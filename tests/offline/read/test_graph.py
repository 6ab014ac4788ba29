"""Graphs, their links to items, and friendships."""

import pytest

from kni.offline.read import read_dataset

FACTS = [("a", "by", "Ann"), ("b", "by", "Ann")]


@pytest.mark.parametrize(
    "text",
    [
        "head,relation,tail\nb,by,Ann\na,by,Ann\na,by,Ann\n",
        "Graph;;\n\nObject;Subject;Predicate\r\nAnn;a;by\r\nAnn;b;by\r\n;;\r\n",
        "a by Ann .\nb by Ann .\n",
        '{"h": "a", "r": "by", "t": "Ann"}\n{"h": "b", "r": "by", "t": "Ann"}\n',
    ],
)
def test_ways_to_write_a_graph(text, read, rows):
    assert rows(read(kg=text).triples) == FACTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,by,Ann\n", "touches no item: it has entities such as 'x', and the items are such as"),
        ("head,relation,tail\n", "has a header but no rows"),
        ("head,tail\na,Ann\n", "has no relation column"),
        ("head,relation,tail\na,by,\n", "kg.csv, line 2, column 'tail': an empty cell"),
    ],
)
def test_bad_graphs(text, message, read, refusal):
    assert message in refusal(read, kg=text)


def test_links_keep_entities_and_items_apart(read, write, rows):
    links = write("links.txt", "1\t2\n3\t2\n")
    dataset = read("u,1\nu,2\nu,3\n", kg="2\tby\t1\n", links=links)
    assert rows(dataset.triples) == [("1", "by", "entity:1"), ("3", "by", "entity:1")]


def test_links_need_a_graph(read, refusal):
    assert "name the graph with --kg" in refusal(read, links="links.txt")


def test_a_recbole_folder(write, rows):
    write("ml/ml.inter", "user_id:token\titem_id:token\trating:float\n1\t7\t5\n")
    write("ml/ml.user", "user_id:token\tage:token\n1\t24\n")
    write("ml/ml.item", "item_id:token\tmovie_title:token_seq\tclass:token_seq\n7\tUp 2\tA B\n")
    write("ml/ml.kg", "head_id:token\trelation_id:token\ttail_id:token\nm.1\tsequel\tm.2\n")
    write("ml/ml.link", "item_id:token\tentity_id:token\n7\tm.2\n")
    write("ml/ml.net", "source_id:token\ttarget_id:token\n1\t2\n")
    dataset = read_dataset(["ml"], kg="ml", items="ml", social="ml")
    assert rows(dataset.triples) == [("m.1", "sequel", "7")]
    assert dataset.catalogue.titles == {"7": "Up 2"}
    assert rows(dataset.catalogue.attributes) == [("7", "class", "A"), ("7", "class", "B")]
    assert rows(dataset.social) == [("1", "2")]


def test_kgcn_files_before_and_after_their_preprocessing(write, rows):
    write("item_index2entity_id.txt", "51\t0\n")
    raw = write("user_artists.dat", "userID\tartistID\tweight\r\n2\t51\t13883\r\n")
    dataset = read_dataset([raw], kg=write("kg.txt", "0\tmusic.artist.origin\t3846\n"))
    assert rows(dataset.triples) == [("51", "music.artist.origin", "3846")]
    final = write("ratings_final.txt", "0\t0\t1\n0\t1\t0\n")
    dataset = read_dataset([final], kg=write("kg_final.txt", "0\t0\t3846\n"))
    assert rows(dataset.triples) == [("0", "0", "3846")]


@pytest.mark.parametrize(
    "text",
    [
        "user,friend\nu,v\nu,v\nu,u\nv,007\n",
        "friendID\tuserID\nv\tu\n007\tv\n",
        "u v 1\nv 007 1\n",
        "user1;user2\nu;v\nv;007\n",
    ],
)
def test_ways_to_write_friendships(text, read, rows):
    assert rows(read(social=text).social) == [("u", "v"), ("v", "007")]


def test_friendships_of_strangers_are_refused(read, refusal):
    assert "lists none of the users" in refusal(read, social="user,friend\nx,y\n")
