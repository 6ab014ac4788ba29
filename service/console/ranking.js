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

/** `before` holds the ids of the list that this one replaces, or is null. */
export function rankingList(items, { before, filtered, stored, meaning, onLike, onWhy }) {
  if (!items.length) {
    const advice = filtered ? "No unseen item passes these filters." : "Every item has been seen.";
    return emptyState("Nothing to recommend", advice);
  }
  const rows = items.map((entry, place) => {
    const name = nameOf(entry);
    // The second click of a double click would land on whichever item took this one's place.
    const like = (event) => event.detail < 2 && onLike(entry);
    return html(
      "li",
      { "data-item": entry.item },
      html(
        "div",
        { class: "identity" },
        clipped(name, "name wraps"),
        html(
          "div",
          {},
          entry.title && clipped(entry.item, "detail"),
          before && movement(before.indexOf(entry.item), place),
        ),
      ),
      html("span", { class: "score number", "--share": entry.score }, percent(entry.score)),
      button("Why", () => onWhy(entry), {
        class: "ask-why",
        "aria-label": `Why ${name}`,
        "data-place": `why-${place}`,
      }),
      button("Like", like, {
        class: stored ? "caution" : "",
        title: stored ? "Writes a real event" : "Stays in this page",
        "aria-label": `Like ${name}`,
        "data-place": `like-${place}`,
      }),
    );
  });
  return [
    html("ol", { class: "ranked", "aria-label": "Recommendations" }, rows),
    html("p", { class: "footnote" }, MEANINGS[meaning]),
  ];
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
