// The releases that serve, each with its validation metrics beside the baselines.

import { byId, figureTable, html, redraw } from "./dom.js";
import { count, moment, percent } from "./format.js";

const METRICS = [
  { name: "ndcg@10", label: "NDCG@10", best: Math.max },
  { name: "recall@20", label: "Recall@20", best: Math.max },
  { name: "auc", label: "AUC", best: Math.max },
  { name: "log_loss", label: "Log loss", best: Math.min },
  { name: "ece", label: "Calibration error", best: Math.min },
  { name: "coverage@10", label: "Coverage@10", best: Math.max },
];

const JUDGEMENTS = {
  better: "better than",
  worse: "worse than",
  no_clear_difference: "not clearly different from",
};

export function showReleases({ live, canary }) {
  Object.assign(byId("note"), { textContent: live.note ?? "", hidden: !live.note });
  const releases = canary ? [live, canary] : [live];
  const cards = () => releases.map((release) => card(release, release === live, Boolean(canary)));
  redraw(byId("releases"), releases.map(({ replies, clicks, ...steady }) => steady), cards);
  byId("releases")
    .querySelectorAll(".usage")
    .forEach((element, place) => (element.textContent = usage(releases[place])));
}

function card(release, isLive, hasRival) {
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
    release.head_to_head && html("p", { class: "judged" }, judgement(release.head_to_head)),
    hasRival ? folded(metricsTable(release)) : metricsTable(release),
    html("p", { class: "footnote usage" }),
  );
}

function judgement({ verdict, against, metric, candidate, live, users }) {
  const label = METRICS.find(({ name }) => name === metric)?.label ?? "AUC per user";
  return (
    `At publishing it was ${JUDGEMENTS[verdict]} ${against}: ${label} ${candidate.toFixed(3)} ` +
    `against ${live.toFixed(3)}, on rows of ${count(users)} users that neither was trained on.`
  );
}

/** Two open tables would invite a comparison that their different rows do not allow. */
function folded(table) {
  const summary = "Validation metrics, which do not compare between releases";
  return html("details", {}, html("summary", {}, summary), table);
}

function usage({ replies, clicks }) {
  const rate = replies ? ` (${percent(clicks / replies, 2)})` : "";
  return `Lists counted: ${count(replies)} · Clicked: ${count(clicks)}${rate}`;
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
  const row = ([name, values]) => [
    name === "model" ? `${model} (this model)` : name,
    ...shown.map((metric) => cell(values, metric)),
  ];
  const headings = ["On its own held-out rows", ...shown.map(({ label }) => label)];
  return figureTable(headings, Object.entries(metrics).map(row));
}
