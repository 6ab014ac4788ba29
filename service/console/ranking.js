// The recommended items, and how each has moved since the last list.

import { button, clipped, emptyState, html } from "./dom.js";
import { nameOf, percent } from "./format.js";

const MEANINGS = {
  click: "A score is the probability of a click when the item is shown.",
  rating: "A score is the probability that a rating of the item would be high.",
  relative:
    "A score is not a click rate, since the log had no impressions. " +
    "At 50% an item is as likely as a random one, and at 90% nine times as likely.",
};

/**
 * `before` holds the ids of the list that this one replaces, or is null.
 * `madeBy` is the summary of the list's release, with its `role`, if that release still serves.
 * Without `onLike`, there are no Like buttons.
 */
export function rankingList({ items, release }, { request, madeBy, ...options }) {
  const maker = html(
    "p",
    { class: "footnote made-by" },
    `Made by the ${madeBy?.role ?? "release"} `,
    html("code", {}, release),
  );
  if (!items.length) {
    const narrowed = request.filter.length > 0;
    const advice = narrowed ? "No unseen item passes these filters." : "Every item has been seen.";
    return [emptyState("Nothing to recommend", advice), maker];
  }
  const rows = items.map((entry, place) => row(entry, place, request.pin, options));
  const reordered = request.boost.length + request.pin.length > 0;
  const note = reordered ? " Rules change the order, and not the scores." : "";
  return [
    html("ol", { class: "ranked", "aria-label": "Recommendations" }, rows),
    maker,
    html("p", { class: "footnote meaning" }, MEANINGS[madeBy?.score_meaning], note),
  ];
}

// When the list changes, the focus moves to the row and not to its Like, which is another item's.
function row(entry, place, pinned, { before, stored, onLike, onWhy }) {
  const name = nameOf(entry);
  // The second click of a double click would land on whichever item took this one's place.
  const like = (event) => event.detail < 2 && onLike(entry);
  return html(
    "li",
    { "data-item": entry.item, "data-place": place, tabindex: -1 },
    html(
      "div",
      { class: "identity" },
      clipped(name, "name wraps"),
      html(
        "div",
        {},
        entry.title && clipped(entry.item, "detail"),
        pinned.includes(entry.item) && html("span", { class: "move" }, "pinned"),
        before && movement(before.indexOf(entry.item), place),
      ),
    ),
    html("span", { class: "score number", "--share": entry.score }, percent(entry.score)),
    button("Why", () => onWhy(entry), { class: "ask-why", "aria-label": `Why ${name}` }),
    onLike &&
      button("Like", like, {
        class: stored ? "like caution" : "like",
        title: stored ? "Writes a real event" : "Stays in this page",
        "aria-label": `Like ${name}`,
        onkeydown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
      }),
  );
}

/** While the like of `item` is on its way, no Like responds. Null ends that. */
export function markPending(container, item) {
  for (const like of container.querySelectorAll(".like")) {
    // A button that is really disabled would lose the focus.
    like.ariaDisabled = String(item !== null);
    like.ariaBusy = String(like.closest("li").dataset.item === item);
  }
}

export function markExplained(container, item) {
  for (const row of container.querySelectorAll("[data-item]")) {
    row.ariaCurrent = String(row.dataset.item === item);
  }
}

function movement(from, to) {
  if (from === to) return null;
  if (from < 0) return html("span", { class: "move up" }, "new");
  const [direction, arrow] = from > to ? ["up", "↑"] : ["down", "↓"];
  return html("span", { class: `move ${direction}` }, `${arrow} ${Math.abs(from - to)}`);
}
