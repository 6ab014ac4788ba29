"""Reads the knowledge graph, and gives linked entities the ids of their items."""

import re
from pathlib import Path

from ...common.errors import InputError
from .formats import open_tables
from .loading import KEPT, load_ids
from .parsed import Triples
from .roles import GRAPH, LINKS
from .wording import listed
from .workspace import Workspace

# The links that RecBole, KGCN and RippleNet publish beside a graph, by the graph's name.
_PUBLISHED_LINKS = {
    r"(.+)\.kg": r"\1.link",
    r"kg\.txt": "item_index2entity_id.txt",
    r"kg(_part.+)?_rehashed\.txt": "item_index2entity_id_rehashed.txt",
}


def gather_triples(space: Workspace, kg: str) -> Triples:
    names: list[str] = []
    for table in open_tables(space, [kg], GRAPH):
        load_ids(space, table, GRAPH, "graph")
        names.append(table.name)
    space.run(f"""
        CREATE VIEW known_items AS SELECT item FROM used_items UNION SELECT item FROM titles;
        CREATE VIEW stated AS SELECT head, relation, tail FROM graph WHERE {KEPT}
    """)
    links = space.options.links or _published_links(Path(names[0]))
    query = _linked(space, links) if links else "FROM stated"
    triples = Triples(*space.fetch_distinct(query, ["head", "relation", "tail"]))
    if not space.scalar("""
        SELECT count(*) FROM known_items
        WHERE item IN (SELECT head FROM uniques) OR item IN (SELECT tail FROM uniques)
    """):
        items = [item for (item,) in space.run("SELECT item FROM used_items LIMIT 3")]
        fix = f"check {links}" if links else "spell the ids alike, or map them with --links"
        raise InputError(
            f"the graph {kg} touches no item: it has entities such as "
            f"{listed(triples.head.values[:3])}, and the items are such as {listed(items)}; {fix}"
        )
    return triples


def _published_links(graph: Path) -> str | None:
    for pattern, template in _PUBLISHED_LINKS.items():
        if match := re.fullmatch(pattern, graph.name):
            links = graph.expanduser().with_name(match.expand(template))
            return str(links) if links.is_file() else None
    return None


def _linked(space: Workspace, links: str) -> str:
    """With links, entities and items are numbered apart: entity 5 is not item 5 unless linked."""
    kind = LINKS.with_choices(space.options)
    for table in open_tables(space, [links], kind):
        load_ids(space, table, kind, "links")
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
