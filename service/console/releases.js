// The releases that serve, each with its validation metrics beside the baselines.

import { byId, html } from "./dom.js";
import { count, moment, percent } from "./format.js";

const METRICS = [
  { name: "ndcg@10", label: "NDCG@10", best: Math.max },
  { name: "recall@20", label: "Recall@20", best: Math.max },
  { name: "auc", label: "AUC", best: Math.max },
  { name: "log_loss", label: "Log loss", best: Math.min },
  { name: "ece", label: "Calibration error", best: Math.min },
  { name: "coverage@10", label: "Coverage@10", best: Math.max },
];

let drawn = "";

export function showReleases({ live, canary }) {
  Object.assign(byId("note"), { textContent: live.note ?? "", hidden: !live.note });
  // Redrawing at every poll would drop the reader's selection and focus.
  const snapshot = JSON.stringify([live, canary], (name, value) =>
    name === "replies" || name === "clicks" ? undefined : value,
  );
  const releases = canary ? [live, canary] : [live];
  if (snapshot !== drawn) {
    drawn = snapshot;
    const cards = releases.map((release) => card(release, release === live));
    byId("releases").replaceChildren(...cards);
  }
  byId("releases")
    .querySelectorAll(".usage")
    .forEach((element, place) => (element.textContent = usage(releases[place])));
}

function card(release, isLive) {
  const title = isLive ? "Live release" : "Canary";
  const counts = Object.entries(release.counts).map(([name, n]) => `${count(n)} ${name}`);
  return html(
    "section",
    { class: "card", "aria-label": title },
    html(
      "header",
      {},
      html("h2", {}, title, html("code", {}, release.release)),
      html("span", { class: "tag" }, `${Number(release.percent.toFixed(2))}% of users`),
    ),
    !isLive && release.note && html("p", { class: "notice", dir: "auto" }, release.note),
    html("p", { class: "facts" }, `Trained ${moment(release.created)} on ${counts.join(", ")}`),
    metricsTable(release),
    html("p", { class: "footnote usage" }),
  );
}

function usage({ replies, clicks }) {
  const rate = replies ? ` (${percent(clicks / replies)})` : "";
  return `Lists served: ${count(replies)} · Clicks on them: ${count(clicks)}${rate}`;
}

function metricsTable({ model, metrics }) {
  const shown = METRICS.filter(({ name }) => name in (metrics.model ?? {}));
  if (!shown.length) {
    return html("p", { class: "notice" }, "Unmeasured: there were too few rows to validate on.");
  }
  const cell = (values, { name, best }) => {
    const all = Object.values(metrics).map((other) => other[name]);
    const isBest = values[name] === best(...all.filter(Number.isFinite));
    return html("td", { class: isBest ? "best" : "" }, values[name]?.toFixed(3) ?? "–");
  };
  const row = ([name, values]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name === "model" ? `${model} (this model)` : name),
      shown.map((metric) => cell(values, metric)),
    );
  const headings = ["On held-out rows", ...shown.map(({ label }) => label)];
  return html(
    "div",
    { class: "scrolls", tabindex: 0 },
    html(
      "table",
      { class: "metrics number" },
      html("thead", {}, html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)))),
      html("tbody", {}, Object.entries(metrics).map(row)),
    ),
  );
}
