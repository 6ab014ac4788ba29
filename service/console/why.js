// An explanation: the paths, the interaction matrix, and the sum that makes the score.

import { clipped, emptyState, html } from "./dom.js";
import { nameOf, percent, signed } from "./format.js";
import { heatMap } from "./heatmap.js";
import { pathGraph } from "./paths.js";

export function explanationView(explanation, width) {
  const personal = explanation.source === "personal";
  return [
    html(
      "header",
      {},
      html("h2", {}, "Why ", clipped(nameOf(explanation), "wraps")),
      html("span", { class: "tag number" }, percent(explanation.score)),
    ),
    ...(personal ? [...paths(explanation), ...matrix(explanation, width)] : [popularity()]),
    html("h3", {}, "How the score adds up"),
    arithmetic(explanation),
  ];
}

function popularity() {
  const advice = "With no likes to go on, popularity decides. Like an item to see paths here.";
  return emptyState("Ranked by popularity", advice);
}

function paths(explanation) {
  const [strongest] = explanation.reasons;
  if (!strongest) return [html("p", { class: "lead" }, "No liked item raises this score.")];
  return [html("p", { class: "lead" }, strongest.text), pathGraph(explanation)];
}

function matrix(explanation, width) {
  return [html("h3", {}, "Interaction matrix"), heatMap(explanation, width)];
}

function arithmetic({ parts, logit, score }) {
  const term = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const ranked = (label, value) => value !== 0 && term(label, signed(value, 3));
  return html(
    "dl",
    { class: "arithmetic number" },
    term("Taste", signed(parts.taste, 3)),
    term("Popularity", signed(parts.popularity, 3)),
    ranked("Activity", parts.activity),
    ranked("Context", parts.context),
    term("Base", signed(parts.base, 3)),
    term("Logit", signed(logit, 3)),
    term("Score", percent(score)),
  );
}
