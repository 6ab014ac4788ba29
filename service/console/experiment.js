// The canary against the live release, as `kni releases compare` shows it.

import { byId, clipped, figureTable, html, redraw } from "./dom.js";
import { count, moment, percent, signed } from "./format.js";

const HEADINGS = ["Lists with", "Live", "Canary", "Lift", "95% interval"];

/** `comparison` is null while there is no canary, and for the read key. */
export function showExperiment(comparison) {
  byId("experiment").hidden = !comparison;
  redraw(byId("experiment"), comparison, () => (comparison ? content(comparison) : []));
}

function content({ live, canary, since, click_rate, conversion, verdict, summary }) {
  const rows = [["any click", click_rate], ...Object.entries(conversion)].map(([name, rates]) => [
    clipped(name, "wraps"),
    ...cells(rates).map((text) => html("td", {}, text)),
  ]);
  const counted =
    `${count(live.lists)} live and ${count(canary.lists)} canary lists for named users` +
    `${since ? `, since ${moment(since)}` : ""}. The console’s own are not counted.`;
  return [
    html("header", {}, html("h2", {}, "Experiment")),
    html("p", { class: `verdict ${verdict}` }, summary),
    figureTable(HEADINGS, rows),
    html("p", { class: "footnote" }, counted),
  ];
}

function cells({ live, canary, lift, lift_interval: [low, high] }) {
  const share = (rate) => (rate === null ? "–" : percent(rate, 2));
  const change = (value) => (value === null ? "–" : `${signed(100 * value, 1)}%`);
  const upTo = high === null ? "or more" : `to ${change(high)}`;
  return [share(live), share(canary), change(lift), low === null ? "–" : `${change(low)} ${upTo}`];
}
