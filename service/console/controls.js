// The filters, rules, context and diversity that shape the list.

import { byId, chip, clipped, html } from "./dom.js";
import { nameOf } from "./format.js";
import { attachSearch } from "./search.js";
import { boosts, caps, contexts, filters, itemOptions, SUGGESTIONS } from "./suggestions.js";

// Each kind is a field of the request. Text that is `whole` is offered even if nothing suggests it.
// A rule replaces an earlier one of its kind that has the same `subject`.
const KINDS = {
  filter: { name: "Filter", hint: "attribute:value", suggest: filters, whole: /.:./s },
  boost: {
    name: "Boost",
    hint: "attribute:value*factor",
    suggest: boosts,
    whole: /.:.+\*./s,
    subject: /^.*(?=\*)/s,
  },
  at_most: {
    name: "At most",
    label: "Add a limit",
    hint: "attribute:number",
    suggest: caps,
    whole: /.:\d+$/s,
    subject: /^.*(?=:)/s,
  },
  pin: { name: "Pin", hint: "Find an item to put first" },
  context: {
    name: "Context",
    label: "Add context",
    hint: "field:value",
    suggest: contexts,
    whole: /.:./s,
    subject: /^[^:]*/,
  },
};

export class Controls {
  #rules = new Map();
  #kind;
  #input = byId("rule-search").querySelector("input");
  #onChange;
  #serving;

  /** `serving()` gives the latest reply of GET /release. */
  constructor(onChange, serving) {
    this.#onChange = onChange;
    this.#serving = serving;
    const choices = Object.entries(KINDS).map(([kind, { name }]) => {
      const onchange = () => this.#select(kind);
      return html("label", {}, html("input", { type: "radio", name: "kind", onchange }), name);
    });
    byId("rule-kinds").replaceChildren(...choices);
    choices[0].control.checked = true;
    this.#select("filter");
    attachSearch(byId("rule-search"), (text) => this.#options(this.#kind, text.trim()));
    byId("diversity").addEventListener("input", () => {
      byId("diversity-value").textContent = this.values.diversity.toFixed(1);
      onChange();
    });
  }

  /** The fields that these controls add to a request. */
  get values() {
    const rules = [...this.#rules.values()];
    const of = (kind) => rules.filter((rule) => rule.kind === kind).map((rule) => rule.value);
    const context = of("context").map((text) => text.match(/^([^:]*):(.*)$/s).slice(1));
    return {
      ...Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, of(kind)])),
      context: Object.fromEntries(context),
      diversity: byId("diversity").valueAsNumber,
    };
  }

  #select(kind) {
    const { label = `Add a ${kind}`, hint } = KINDS[kind];
    this.#kind = kind;
    Object.assign(this.#input, { ariaLabel: label, placeholder: hint });
  }

  async #options(kind, text) {
    const { suggest, whole } = KINDS[kind];
    if (!suggest) return itemOptions(text, (entry) => this.#add(kind, entry.item, nameOf(entry)));
    const found = await suggest(text, this.#serving());
    const exact = found.filter(({ label }) => label.toLowerCase() === text.toLowerCase());
    const typed = whole.test(text) && !exact.length ? [{ label: text, detail: "as typed" }] : [];
    const options = [...[...new Set([...exact, ...found])].slice(0, SUGGESTIONS), ...typed];
    return options.map((option) => ({ ...option, choose: () => this.#add(kind, option.label) }));
  }

  #add(kind, value, text = value) {
    const subject = value.match(KINDS[kind].subject ?? /.*/s)[0];
    this.#rules.set(`${kind} ${subject}`, { kind, value, text });
    this.#changed();
  }

  #remove(key) {
    this.#rules.delete(key);
    this.#input.focus();
    this.#changed();
  }

  #changed() {
    const chips = [...this.#rules].map(([key, { kind, text }]) => {
      const name = KINDS[kind].name.toLowerCase();
      const content = [html("span", { class: "detail" }, name), clipped(text, "wraps")];
      return chip(`the ${name} ${text}`, () => this.#remove(key), ...content);
    });
    byId("rules").replaceChildren(...chips);
    this.#onChange();
  }
}
