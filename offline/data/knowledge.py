"""Builds graph links and filterable attributes from the knowledge graph and the items file."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...common.values import canonical
from ...model.data.ragged import Ragged, pair_keys
from ...store.bundle.items import NO_ATTRIBUTE, Attribute
from ...store.formats import id_hashes
from ..read.attributes import graph_attributes
from ..read.parsed import ItemTable, Triples, numbered

# This matches `name`, Freebase's `type.object.name`, `rdfs:label`, `skos:prefLabel` and the like.
_NAMING = re.compile(r"(^|[./#:])(has_?|pref)?(name|label|title)>?$", re.IGNORECASE)


@dataclass(frozen=True)
class Knowledge:
    links: Ragged
    relations: int
    attributes: dict[str, Attribute]
    unchanged: dict[str, Attribute]
    """The attributes that the changes in exports touched, as they are without those changes."""
    names: dict[int, str]
    keys: NDArray[np.uint64]
    """A hash for each entity, which is the same in every training."""


def build_knowledge(
    items: Mapping[str, int], triples: Triples | None, catalogue: ItemTable | None, reach: int
) -> Knowledge:
    """`items` maps ids to numbers. Keeps the entities within `reach` hops that join two nodes."""
    # Entities are numbered after the items. An attribute's key is (name, value), so is no item's.
    nodes: dict[str | tuple[str, str], int] = {**items}

    def number(names: list[str] | list[tuple[str, str]]) -> NDArray[np.int32]:
        return np.array([nodes.setdefault(name, len(nodes)) for name in names], np.int32)

    described = graph_attributes(catalogue) if catalogue else None
    sources = [source for source in (triples, described) if source]
    relations = numbered(sorted({name for source in sources for name in source.relation.values}))
    edges = [np.empty((3, 0), np.int32)]
    if triples:
        heads = number(triples.head.values)[triples.head.codes]
        tails = number(triples.tail.values)[triples.tail.codes]
        edges.append(np.stack([heads, triples.relation.among(relations), tails]))
    if described:
        facts, codes = _distinct_facts(described)
        heads, tails = described.head.among(items), number(list(map(_key, facts)))[codes]
        edges.append(np.stack([heads, described.relation.among(relations), tails]))

    heads, kinds, tails = np.concatenate(edges, axis=1)
    owners, members = np.concatenate([heads, tails]), np.concatenate([tails, heads])
    kinds = np.concatenate([kinds, kinds + len(relations)])
    # Two nodes have one link, however many relations join them.
    _, firsts = np.unique(pair_keys(owners, members), return_index=True)
    firsts = firsts[owners[firsts] != members[firsts]]
    owners, members, kinds = owners[firsts], members[firsts], kinds[firsts]

    kept = _nodes_to_keep(owners, members, len(items), len(nodes), reach)
    renumbered = np.where(kept, np.cumsum(kept) - 1, -1)
    inside = kept[owners] & kept[members]
    links = Ragged.group(
        renumbered[owners[inside]], renumbered[members[inside]], kinds[inside], int(kept.sum())
    )
    node_of = dict(zip(nodes, renumbered.tolist(), strict=True))
    attributes = _attributes(items, triples, catalogue.attributes if catalogue else None, node_of)
    unchanged: dict[str, Attribute] = {}
    if catalogue and (names := catalogue.unchanged.changed_names):
        found = _attributes(items, triples, catalogue.unchanged.attributes, node_of)
        unchanged = {name: found.get(name, NO_ATTRIBUTE) for name in names}
    keys = id_hashes(repr(name) for name, node in node_of.items() if node >= len(items))
    # The first name of an entity wins.
    named = dict(reversed([*_entity_names(triples, node_of)])) if triples else {}
    return Knowledge(links, len(relations), attributes, unchanged, named, keys)


def _entity_names(
    triples: Triples, node_of: Mapping[str | tuple[str, str], int]
) -> Iterator[tuple[int, str]]:
    naming = np.array([bool(_NAMING.search(name)) for name in triples.relation.values], bool)
    chosen = naming[triples.relation.codes]
    for head, tail in zip(triples.head.codes[chosen], triples.tail.codes[chosen], strict=True):
        if (node := node_of[triples.head.values[head]]) >= 0:
            yield node, triples.tail.values[tail]


def _key(fact: tuple[str, str]) -> tuple[str, str]:
    """All the spellings of an attribute's value are one entity."""
    return fact[0], canonical(fact[1])


def _nodes_to_keep(
    owners: NDArray[np.int32], members: NDArray[np.int32], items: int, nodes: int, reach: int
) -> NDArray[np.bool_]:
    is_item = np.arange(nodes) < items
    near = is_item.copy()
    for _ in range(reach):
        near[members[near[owners]]] = True
    # At a reach of one, only the links to items can carry anything.
    counted = is_item[members] if reach == 1 else near[members]
    return is_item | (near & (np.bincount(owners[counted], minlength=nodes) > 1))


def _distinct_facts(triples: Triples) -> tuple[list[tuple[str, str]], NDArray[np.intp]]:
    """The distinct (relation, tail) in order, and which of them each triple has."""
    keys = pair_keys(triples.relation.codes, triples.tail.codes)
    distinct, codes = np.unique(keys, return_inverse=True)
    names, values = triples.relation.values, triples.tail.values
    return [(names[key >> 32], values[key & 0xFFFFFFFF]) for key in distinct.tolist()], codes


def _attributes(
    items: Mapping[str, int],
    triples: Triples | None,
    listed: Triples | None,
    node_of: Mapping[str | tuple[str, str], int],
) -> dict[str, Attribute]:
    """Every fact about an item, in the graph or not, for filters, new items and explanations."""
    sides = [(listed, False)] if listed else []
    if triples:
        sides += [(triples, True), (Triples(triples.tail, triples.relation, triples.head), True)]
    nodes: dict[tuple[str, str], int] = {}
    found: list[tuple[NDArray[np.int32], list[tuple[str, str]], NDArray[np.intp]]] = []
    for side, is_graph in sides:
        owners = side.head.among(items)
        facts, codes = _distinct_facts(side.where(owners >= 0))
        for fact in facts:
            key = fact[1] if is_graph else _key(fact)
            nodes[fact] = max(nodes.get(fact, -1), node_of.get(key, -1))
        found.append((owners[owners >= 0], facts, codes))
    if not nodes:
        return {}

    ordered = sorted(nodes)
    number = {fact: n for n, fact in enumerate(ordered)}
    keys = np.unique(
        np.concatenate(
            [
                pair_keys(np.array([number[fact] for fact in facts], np.int64)[codes], owners)
                for owners, facts, codes in found
            ]
        )
    )
    attributes: dict[str, Attribute] = {}
    first = 0
    for name, group in itertools.groupby(ordered, key=lambda fact: fact[0]):
        facts = list(group)
        start, end = np.searchsorted(keys, [first << 32, (first + len(facts)) << 32])
        attributes[name] = Attribute(
            values=[value for _, value in facts],
            nodes=np.array([nodes[fact] for fact in facts], np.int32),
            items=(keys[start:end] & 0xFFFFFFFF).astype(np.int32),
            codes=((keys[start:end] >> 32) - first).astype(np.int32),
        ).by_item()
        first += len(facts)
    return attributes
