// Keeps the history, the recommendations and the explanation in step for one person.

import { get, post } from "./api.js";
import { Cart } from "./cart.js";
import { Controls } from "./controls.js";
import { byId, clipped, emptyState } from "./dom.js";
import { nameOf } from "./format.js";
import { historyList } from "./history.js";
import { Panel } from "./panel.js";
import { markExplained, markPending, rankingList } from "./ranking.js";
import { toast } from "./toast.js";
import { explanationView } from "./why.js";

const LIST_LENGTH = 10;
const FAILED = { failed: true };

export class Workspace {
  /** The latest reply of GET /release. */
  serving;
  #controls = new Controls(
    () => this.#loadRanking(),
    () => this.serving,
  );
  #cart = new Cart(() => this.#loadRanking());
  #history = new Panel(byId("history"));
  #ranking = new Panel(byId("recommendations"));
  #why = new Panel(byId("why"));
  #person;
  #ranked = null;
  /** The item that the reader asked about. Without one, the first is explained. */
  #chosen = null;
  #liking = false;

  open(person) {
    if (person !== this.#person) {
      this.#person = person;
      this.#ranked = this.#chosen = null;
      for (const panel of [this.#history, this.#ranking, this.#why]) panel.show();
    }
    introduce(person, this.#locked);
    this.#refresh();
  }

  async like(entry) {
    if (this.#liking) return toast("The last like is still being saved, so this one was not sent.");
    const person = this.#person;
    this.#liking = true;
    markPending(byId("recommendations"), entry.item);
    if (person.stored) toast(`Saving the like of ${nameOf(entry)}…`);
    try {
      await person.like(entry);
      toast(`${person.stored ? `Event written: ${person.id} liked` : "Liked"} ${nameOf(entry)}`);
      await this.#refresh();
    } catch (error) {
      toast(`The like was not confirmed: ${error.message}. It is safe to try again.`, FAILED);
    }
    this.#liking = false;
    markPending(byId("recommendations"), null);
  }

  /** Whether the key in use can neither read this person's history nor add to it. */
  get #locked() {
    return this.#person.stored && this.serving.access === "read";
  }

  #unlike(entry) {
    this.#person.unlike(entry);
    this.#refresh();
  }

  #refresh() {
    const onRemove = this.#person.stored ? null : (entry) => this.#unlike(entry);
    const render = (history) => historyList(history, onRemove);
    if (!this.#locked) this.#history.load(() => this.#person.history(), render);
    return this.#loadRanking();
  }

  #loadRanking() {
    const request = { ...this.#person.identity, ...this.#controls.values, cart: this.#cart.items };
    const { live, canary } = this.serving;
    const releases = [
      { ...live, role: "live release" },
      { ...canary, role: "canary" },
    ];
    return this.#ranking.load(
      () => post("recommend", { requests: [{ ...request, k: LIST_LENGTH }] }),
      ({ results: [list] }) =>
        rankingList(list, {
          request,
          madeBy: releases.find(({ release }) => release === list.release),
          before: this.#ranked,
          stored: this.#person.stored,
          onLike: this.#locked ? null : (entry) => this.like(entry),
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
    // The list must not move under the pointer, or a click on Like would hit another item's.
    // A shorter page could scroll it, so the card keeps its height.
    const card = byId("why-card");
    card.style.setProperty("--held-height", `${card.offsetHeight}px`);
    await this.#explain(item);
    if (card.offsetTop <= byId("recommendations").offsetTop) return;
    // On a narrow screen the card lies below the list, and is brought up to fill the screen.
    card.style.setProperty("--held-height", "100lvh");
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "start" });
  }

  #explain(item) {
    markExplained(byId("recommendations"), item);
    const context = Object.entries(this.#controls.values.context).map((pair) => pair.join(":"));
    const fields = { item, ...this.#person.identity, cart: this.#cart.items, context };
    const query = Object.entries(fields).flatMap(([name, values]) =>
      [values].flat().map((value) => [name, value]),
    );
    const render = (explanation) => explanationView(explanation, byId("why").clientWidth);
    return this.#why.load(() => get("explain", query), render);
  }
}

function introduce({ stored, id }, locked) {
  byId("person-name").replaceChildren(...(stored ? ["User ", clipped(id)] : ["Visitor"]));
  byId("be-visitor").hidden = !stored;
  byId("user-notice").hidden = !stored || locked;
  byId("read-notice").hidden = !locked;
  byId("history-title").hidden = byId("item-search").hidden = locked;
  byId("visitor-notice").hidden = stored;
  byId("source").hidden = true;
}
