// What a person has liked or rated, latest first.

import { button, clipped, emptyState, html } from "./dom.js";
import { count, moment, nameOf } from "./format.js";

/** `onRemove` is given only where a like can be taken back. */
export function historyList({ items, total, known }, onRemove) {
  if (!items.length) {
    const headline = known === false ? "A new user" : "No likes yet";
    return emptyState(headline, "Like an item, and watch the recommendations change.");
  }
  const rows = items.map((entry, place) => historyRow(entry, place, onRemove));
  const shown = items.length < total ? `The latest ${count(items.length)} of ` : "";
  return [
    html("ul", { class: "history", "aria-label": "History", tabindex: 0 }, rows),
    html("p", { class: "footnote" }, `${shown}${count(total)} ${total === 1 ? "item" : "items"}`),
  ];
}

function historyRow(entry, place, onRemove) {
  const removal = { class: "quiet", "aria-label": `Remove ${nameOf(entry)}`, "data-place": place };
  return html(
    "li",
    {},
    html("div", { class: "identity" }, clipped(nameOf(entry), "name wraps"), activity(entry)),
    entry.title && clipped(entry.item, "detail"),
    onRemove && button("×", () => onRemove(entry), removal),
  );
}

/** A visitor's likes have none of these fields, and a log may have had no times or no types. */
function activity({ liked, count: total, time, events = {} }) {
  const types = Object.entries(events).map(([type, n]) => (n > 1 ? `${type} ×${count(n)}` : type));
  const parts = types.length || !(total > 1) ? types : [`×${count(total)}`];
  const text = [!liked && "not liked", parts.join(", "), time && moment(time)].filter(Boolean);
  return text.length > 0 && clipped(text.join(" · "), "activity wraps");
}
