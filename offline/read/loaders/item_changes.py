"""Applies the catalogue changes in exports to the tables `titles` and `facts`.

An exported change says what the items file had for its fields at the time. Where the file now says
something else, the file changed later, and so it wins.
"""

from ....common.values import same_values
from ..workspace import Workspace

TEXTS = {"title": "titles.title", "description": "left(md5(titles.description), 16)"}
"""The columns of the table `titles`, beside the item, and how an export says what each held."""


def select_changes(space: Workspace, *, has_file: bool) -> None:
    """Fills the tables `new_items` and `new_values`, and one for each text, with what stands."""
    space.run(f"""
        CREATE VIEW all_changes AS
        SELECT *, row_number() OVER (ORDER BY received, rowid) AS seq
        FROM exported WHERE type = 'item';

        CREATE VIEW changes AS
        SELECT *, {has_file} AND in_file IS NOT NULL AS comparable,
            comparable AND in_file AND item NOT IN (SELECT item FROM titles) AS left_file
        FROM all_changes
        QUALIFY seq > coalesce(max(seq) FILTER (reset) OVER (PARTITION BY item), 0);

        CREATE TABLE new_items AS SELECT DISTINCT item FROM changes WHERE NOT left_file;

        CREATE TABLE new_values AS
        SELECT item, name, given, CASE WHEN comparable THEN file_attributes[name] END AS was FROM (
            SELECT *, entry.key AS name, entry.value AS given
            FROM (SELECT *, unnest(map_entries(attributes)) AS entry FROM changes)
            QUALIFY row_number() OVER (PARTITION BY item, name ORDER BY seq DESC) = 1
        ) WHERE NOT left_file
    """)
    for text, in_file in TEXTS.items():
        space.run(f"""
            CREATE TABLE new_{text}s AS
            SELECT item, latest.{text} FROM (
                FROM changes WHERE {text} IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY item ORDER BY seq DESC) = 1
            ) latest LEFT JOIN titles USING (item)
            WHERE NOT left_file AND NOT (comparable AND file_{text} IS DISTINCT FROM {in_file})
        """)
    spelled_differently = space.run("""
        SELECT new_values.rowid, was, coalesce(now, []) AS listed FROM new_values LEFT JOIN (
            SELECT head AS item, relation AS name, list(DISTINCT tail) AS now FROM facts
            WHERE relation IN (SELECT name FROM new_values) GROUP BY ALL
        ) USING (item, name)
        WHERE list_sort(was) != list_sort(listed)
    """)
    overridden = [row for row, was, now in spelled_differently if not same_values(was, now)]
    space.run("DELETE FROM new_values WHERE rowid IN (SELECT unnest(?::BIGINT[]))", overridden)


def apply_changes(space: Workspace) -> frozenset[str]:
    """Applies what `select_changes` chose. Returns what a change, or else the file, hides."""
    space.run("""
        INSERT INTO titles (item) SELECT item FROM new_items ANTI JOIN titles USING (item);

        DELETE FROM facts USING new_values WHERE head = item AND relation = name;

        INSERT INTO facts
        FROM (SELECT item, name, unnest(given) AS value FROM new_values) WHERE value IS NOT NULL
    """)
    for text in TEXTS:
        space.run(
            f"UPDATE titles SET {text} = n.{text} FROM new_{text}s n WHERE titles.item = n.item"
        )
    # arg_max ignores the changes in which `hidden` is NULL.
    hidden = space.run("""
        SELECT item FROM (SELECT DISTINCT item, true AS in_file FROM unlisted) FULL JOIN (
            SELECT item, arg_max(hidden, seq) AS changed,
                arg_max(coalesce(reset, false), seq) FILTER (hidden NOTNULL OR reset) AS undone
            FROM all_changes GROUP BY item
        ) USING (item)
        WHERE changed OR (in_file AND coalesce(undone, true))
    """)
    return frozenset(item for (item,) in hidden)
