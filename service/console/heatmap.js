// The interaction matrix: a row for each neighbour of the user, a column for each of the item.

import { button, clipped, html } from "./dom.js";
import { count, inWords, nameOf, signed } from "./format.js";
import { condense } from "./matrix.js";

const MAX_ROWS = 9;
// These match why.css, and decide how many columns fit.
const COLUMN_PX = 88;
const HEADING_SHARE = 0.24;
const MIN_HEADING_PX = 84;

/** `width` is the room that there is for it, in pixels. */
export function heatMap({ item, rows, columns, contributions }, width) {
  const heading = Math.max(HEADING_SHARE * width, MIN_HEADING_PX);
  const maxColumns = Math.max(Math.floor((width - heading) / COLUMN_PX), 2);
  const matrix = { rows, columns, cells: contributions };
  const frame = html("div", { class: "heat-map scrolls", tabindex: 0 });
  const toggle = button("", () => draw(toggle.ariaExpanded !== "true"), { class: "link" });
  toggle.hidden = rows.length <= MAX_ROWS && columns.length <= maxColumns;

  function draw(whole) {
    const limits = whole ? [Infinity, Infinity] : [MAX_ROWS, maxColumns];
    frame.replaceChildren(table(condense(matrix, ...limits), item));
    frame.classList.toggle("whole", whole);
    toggle.ariaExpanded = String(whole);
    toggle.textContent = whole ? "Show the largest" : `Show all ${rows.length} × ${columns.length}`;
  }

  draw(false);
  const legend = html("span", { class: "legend" }, "lowers", html("i", {}), "raises the score");
  return html("div", {}, frame, html("div", { class: "footnote spread" }, legend, toggle));
}

function table({ rows, columns, cells }, item) {
  const peak = largestCell({ rows, columns, cells });
  const columnHeading = (neighbour) => {
    const itself = neighbour.kind === "item" && neighbour.item === item;
    const [caption, name] = itself ? ["item", "Itself"] : label(neighbour);
    return html("th", { scope: "col" }, clipped(caption, "detail wraps"), clipped(name, "wraps"));
  };
  const line = (neighbour, row) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, clipped(rowName(neighbour), "wraps")),
      cells[row].map((value) => cell(value, peak)),
    );
  const corner = html("td", { class: "detail" }, clipped("Neighbours →", "wraps"), "History ↓");
  return html(
    "table",
    { "aria-label": "What each pair of neighbours adds to the logit", "--columns": columns.length },
    html("thead", {}, html("tr", {}, corner, columns.map(columnHeading))),
    html("tbody", { class: "number" }, rows.map(line)),
  );
}

/** Folded cells are sums of many, and would wash the others out if they set the scale. */
function largestCell({ rows, columns, cells }) {
  return cells
    .filter((_, row) => rows[row].kind !== "rest")
    .flatMap((values) => values.filter((_, column) => columns[column].kind !== "rest"))
    .reduce((peak, value) => Math.max(peak, Math.abs(value)), Number.EPSILON);
}

function cell(value, peak) {
  const attributes = {
    class: value < 0 ? "lowers" : "raises",
    title: signed(value, 5),
    // The square root keeps small cells apart when one column dwarfs the others.
    "--strength": Math.sqrt(Math.min(Math.abs(value) / peak, 1)).toFixed(3),
  };
  return html("td", attributes, signed(value, peak < 0.1 ? 3 : 2));
}

/** The server merges a user's stored history into one row for the read key. */
function rowName(neighbour) {
  return neighbour.kind === "other" ? "The whole history" : label(neighbour)[1];
}

/** Returns a neighbour's [caption, name]. */
function label(neighbour) {
  switch (neighbour.kind) {
    case "item":
      return ["item", nameOf(neighbour)];
    case "entity":
      return [inWords(neighbour.relation), neighbour.value];
    case "user":
      return ["user", "The user’s own term"];
    case "rest":
      return ["sum of", `${count(neighbour.count)} others`];
    default:
      return ["merged", "Others"];
  }
}
