"""Reads the knowledge graph, and gives linked entities the ids of their items."""

import re
from pathlib import Path

from ....common.errors import InputError
from ..file_kinds import GRAPH, LINKS
from ..messages import listed
from ..parsed import Triples
from ..workspace import Workspace
from .rules import KEPT, load_ids

# RecBole, KGCN and RippleNet publish a links file beside a graph. This maps one name to the other.
_PUBLISHED_LINKS = {
    r"(.+)\.kg": r"\1.link",
    r"kg\.txt": "item_index2entity_id.txt",
    r"kg(_part.+)?_rehashed\.txt": "item_index2entity_id_rehashed.txt",
}


def load_graph(space: Workspace, kg: str, items: list[str]) -> Triples:
    """Reads the graph at `kg`. `items` are the ids in the interactions."""
    names = load_ids(space, kg, GRAPH, "graph")
    space.run(f"""
        CREATE VIEW known_items AS SELECT item FROM used_items UNION SELECT item FROM titles;
        CREATE VIEW stated AS SELECT head, relation, tail FROM graph WHERE {KEPT}
    """)
    links = space.options.links or _published_links(Path(names[0]))
    query = _linked(space, links) if links else "FROM stated"
    triples = Triples(*space.fetch_distinct(query, ["head", "relation", "tail"]))
    known = {item for (item,) in space.run("FROM known_items")}
    heads = triples.head.values
    if known.isdisjoint([*heads, *triples.tail.values]):
        fix = f"check {links}" if links else "spell the ids alike, or map them with --links"
        raise InputError(
            f"the graph {kg} touches no item: it has entities such as "
            f"{listed(heads[:3])}, and the items are such as {listed(items[:3])}; {fix}"
        )
    return triples


def _published_links(graph: Path) -> str | None:
    for pattern, template in _PUBLISHED_LINKS.items():
        if match := re.fullmatch(pattern, graph.name):
            links = graph.expanduser().with_name(match.expand(template))
            return str(links) if links.is_file() else None
    return None


def _linked(space: Workspace, links: str) -> str:
    """SQL for the triples with item ids. Entity 5 is not item 5 unless the links say so."""
    load_ids(space, links, LINKS, "links")
    space.run(f"""
        CREATE TABLE renamed AS
        WITH linked AS (SELECT DISTINCT entity, item FROM links WHERE {KEPT})
        FROM linked
        UNION ALL
        SELECT item, 'entity:' || item FROM (FROM known_items UNION SELECT item FROM linked)
        WHERE item NOT IN (SELECT entity FROM linked)
    """)
    return """
        SELECT coalesce(h.item, head) AS head, relation, coalesce(t.item, tail) AS tail
        FROM stated LEFT JOIN renamed h ON h.entity = head LEFT JOIN renamed t ON t.entity = tail
    """
