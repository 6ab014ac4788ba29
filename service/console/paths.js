// The paths behind a score as a graph: liked items, what they share with the item, and the item.

import { clipped, html, svg } from "./dom.js";
import { inWords, nameOf, signed } from "./format.js";

const MAX_LINKS = 5;

export function pathGraph(explanation) {
  const { reasons } = explanation;
  const links = chooseLinks(reasons.map((reason) => linksOf(reason, explanation.item)));
  const strongest = Math.max(...reasons.map((reason) => reason.contribution));
  const strength = (row) => reasons[row].contribution / strongest;

  const inward = links.flatMap((link, place) =>
    link.rows.map((row) => edge(middle(row, reasons), middle(place, links), strength(row), link)),
  );
  const outward = links.map((link, place) =>
    edge(middle(place, links), 0.5, Math.max(...link.rows.map(strength)), link),
  );
  const description = reasons.map((reason) => reason.text).join(" ");
  return html(
    "div",
    { class: "paths", role: "img", "aria-label": description },
    column(reasons.map((r) => node("liked", `liked · ${signed(r.contribution)}`, nameOf(r)))),
    edges(inward),
    column(links.map((link) => node(link.kind, link.caption, link.name))),
    edges(outward),
    column([node("target", "recommended", nameOf(explanation))]),
  );
}

/** What joins a liked item to the explained one, most telling first. */
function linksOf(reason, item) {
  if (reason.item === item) return [{ kind: "fact", caption: "the same item", name: "Again" }];
  const links = reason.shared.map(({ relation, value }) => ({
    kind: "fact",
    caption: inWords(relation),
    name: value,
  }));
  if (reason.link !== null) {
    links.unshift({ kind: "fact", caption: inWords(reason.link), name: "Direct link" });
  }
  return links.length ? links : [{ kind: "taste", caption: "no shared fact", name: "Same tastes" }];
}

/** Every row gets its best link before any gets a second. Each link lists the `rows` it joins. */
function chooseLinks(linksByRow) {
  const chosen = new Map();
  const ranked = linksByRow
    .flatMap((links, row) => links.map((link, rank) => ({ link, rank, row })))
    .sort((a, b) => a.rank - b.rank);
  for (const { link, rank, row } of ranked) {
    const id = JSON.stringify(link);
    if (chosen.has(id)) chosen.get(id).rows.push(row);
    else if (rank === 0 || chosen.size < MAX_LINKS) chosen.set(id, { ...link, rows: [row] });
  }
  // Links that sit level with their rows cross the fewest edges.
  const level = ({ rows }) => rows.reduce((a, b) => a + b) / rows.length;
  return [...chosen.values()].sort((a, b) => level(a) - level(b));
}

/** A column's nodes share its height equally, so edges need no measuring. */
const middle = (place, nodes) => (place + 0.5) / nodes.length;

const column = (nodes) => html("div", { class: "nodes" }, nodes);

const edges = (paths) => svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, paths);

function node(kind, caption, name) {
  const lines = [clipped(caption, "detail wraps"), clipped(name, "wraps")];
  return html("div", { class: `node ${kind}` }, lines);
}

function edge(from, to, strength, { kind }) {
  const curve = `M 0 ${from} C 0.5 ${from} 0.5 ${to} 1 ${to}`;
  return svg("path", { class: kind, d: curve, "--strength": strength });
}
