// Keeps the history, the recommendations and the explanation in step for one person.

import { get, post } from "./api.js";
import { Controls } from "./controls.js";
import { byId, clipped, emptyState } from "./dom.js";
import { nameOf } from "./format.js";
import { historyList } from "./history.js";
import { Panel } from "./panel.js";
import { markExplained, rankingList } from "./ranking.js";
import { toast } from "./toast.js";
import { explanationView } from "./why.js";

const LIST_LENGTH = 10;

export class Workspace {
  controls = new Controls(() => this.#loadRanking());
  /** The summaries of the releases that serve. */
  releases = [];
  #history = new Panel(byId("history"));
  #ranking = new Panel(byId("recommendations"));
  #why = new Panel(byId("why"));
  #person;
  #ranked = null;
  /** The item that the reader asked about. Without one, the first is explained. */
  #chosen = null;

  open(person) {
    if (person !== this.#person) {
      this.#person = person;
      this.#ranked = this.#chosen = null;
      for (const panel of [this.#history, this.#ranking, this.#why]) panel.show();
      introduce(person);
    }
    this.#refresh();
  }

  async like(entry) {
    const person = this.#person;
    try {
      await person.like(entry);
    } catch (error) {
      return toast(`The like was not confirmed: ${error.message}.`, { failed: true });
    }
    toast(`${person.stored ? `Event written: ${person.id} liked` : "Liked"} ${nameOf(entry)}`);
    this.#refresh();
  }

  #unlike(entry) {
    this.#person.unlike(entry);
    this.#refresh();
  }

  #refresh() {
    const onRemove = this.#person.stored ? null : (entry) => this.#unlike(entry);
    this.#history.load(
      () => this.#person.history(),
      (history) => historyList(history, onRemove),
    );
    this.#loadRanking();
  }

  #loadRanking() {
    const request = { ...this.#person.identity, ...this.controls.values, k: LIST_LENGTH };
    this.#ranking.load(
      () => post("recommend", { requests: [request] }),
      ({ results: [{ items, release }] }) =>
        rankingList(items, {
          before: this.#ranked,
          filtered: request.filter.length > 0,
          stored: this.#person.stored,
          meaning: this.releases.find((serving) => serving.release === release)?.score_meaning,
          onLike: (entry) => this.like(entry),
          onWhy: (entry) => this.#choose(entry.item),
        }),
      (reply) => this.#follow(reply?.results[0]),
    );
  }

  /** Brings the rest of the page into line with a new list, or with the lack of one. */
  #follow(list) {
    const items = list?.items.map(({ item }) => item) ?? [];
    this.#ranked = items.length ? items : null;
    Object.assign(byId("source"), { textContent: list?.source, hidden: !items.length });
    if (items.length) this.#explain(items.includes(this.#chosen) ? this.#chosen : items[0]);
    else this.#why.show(emptyState("Nothing to explain", "Reasons come with recommendations."));
  }

  async #choose(item) {
    this.#chosen = item;
    await this.#explain(item);
    // On a narrow screen the explanation lies below the list, out of sight.
    const below = byId("why").offsetTop > byId("recommendations").offsetTop;
    if (below) byId("why-card").focus({ preventScroll: true });
    byId("why-card").scrollIntoView({ block: below ? "start" : "nearest" });
  }

  #explain(item) {
    markExplained(byId("recommendations"), item);
    const query = Object.entries({ item, ...this.#person.identity }).flatMap(([name, values]) =>
      [values].flat().map((value) => [name, value]),
    );
    return this.#why.load(() => get("explain", query), explanationView);
  }
}

function introduce({ stored, id }) {
  byId("person-name").replaceChildren(...(stored ? ["User ", clipped(id)] : ["Visitor"]));
  byId("user-notice").hidden = byId("be-visitor").hidden = !stored;
  byId("visitor-notice").hidden = stored;
  byId("source").hidden = true;
}
