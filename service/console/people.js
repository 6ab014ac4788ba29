// The page recommends for a stored user, or for a visitor who exists only in this tab.

import { get, post } from "./api.js";

const HISTORY_LIMIT = 500;

export class User {
  stored = true;
  /** The event id of each item whose like was sent and not confirmed. */
  #unconfirmed = new Map();

  constructor(id) {
    this.id = id;
  }

  /** The fields that name this person in a request. */
  get identity() {
    return { user: this.id };
  }

  async history() {
    if (this.id === "." || this.id === "..") {
      throw new Error("a browser cannot put this id in a path, so its history is out of reach");
    }
    return get(`users/${encodeURIComponent(this.id)}`, { limit: HISTORY_LIMIT });
  }

  // No request_id goes along: an operator's click must not raise a release's click rate.
  async like({ item }) {
    // A like that got no reply may have been stored. With the same id, a retry adds nothing.
    const id = this.#unconfirmed.get(item) ?? newEventId();
    this.#unconfirmed.set(item, id);
    await post("events", { events: [{ user: this.id, item, id }] });
    this.#unconfirmed.delete(item);
  }
}

// crypto.randomUUID is missing on a page that is served over plain HTTP.
const newEventId = () => `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;

export class Visitor {
  stored = false;
  #titles = new Map();

  get identity() {
    return { history: [...this.#titles.keys()] };
  }

  async history() {
    const items = [...this.#titles].map(([item, title]) => ({ item, title, liked: true }));
    return { total: items.length, items: items.reverse() };
  }

  async like({ item, title }) {
    this.#titles.delete(item);
    this.#titles.set(item, title);
  }

  unlike({ item }) {
    this.#titles.delete(item);
  }
}
