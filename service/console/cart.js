// The items that are being bought now. They go with each request, and are never stored.

import { byId, chip, clipped } from "./dom.js";
import { nameOf } from "./format.js";
import { attachSearch } from "./search.js";
import { itemOptions } from "./suggestions.js";

export class Cart {
  #names = new Map();
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    attachSearch(byId("cart-search"), (text) => itemOptions(text, (entry) => this.#add(entry)));
  }

  get items() {
    return [...this.#names.keys()];
  }

  #add(entry) {
    this.#names.set(entry.item, nameOf(entry));
    this.#changed();
  }

  #remove(item) {
    this.#names.delete(item);
    byId("cart-search").querySelector("input").focus();
    this.#changed();
  }

  #changed() {
    const chips = [...this.#names].map(([item, name]) =>
      chip(`${name} from the cart`, () => this.#remove(item), clipped(name, "wraps")),
    );
    byId("cart").replaceChildren(...chips);
    this.#onChange();
  }
}
