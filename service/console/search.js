// A search box with a list of suggestions, after the ARIA combobox pattern.

import { clipped, html } from "./dom.js";

const TYPING_PAUSE_MS = 120;

const plain = (text) => text.trim().toLowerCase();

/** `find(text)` resolves to options of the form {label, detail, choose}. */
export function attachSearch(container, find) {
  const input = container.querySelector("input");
  const list = html("ul", { id: `${container.id}-options`, role: "listbox" });
  const message = html("p", { role: "status" });
  // Pressing the popup must not take the focus, which would close it.
  const onmousedown = (event) => event.preventDefault();
  const popup = html("div", { class: "popup", tabindex: -1, onmousedown }, list, message);
  let options = [];
  let active = 0;
  let turn = 0;
  let timer;

  /** Resolves to false if the text changed or the box closed meanwhile. */
  async function suggest() {
    clearTimeout(timer);
    const ownTurn = ++turn;
    const content = await find(input.value).then(
      (found) => [found, found.length ? "" : "nothing matches"],
      (error) => [[], error.message],
    );
    if (ownTurn === turn) open(...content);
    return ownTurn === turn;
  }

  /** Choosing may write an event, so an option that nobody has seen must be just what was typed. */
  async function chooseUnseen() {
    if (!input.value.trim() || !(await suggest())) return;
    for (const key of [(text) => text, plain]) {
      const exact = options.filter(({ label }) => key(label) === key(input.value));
      if (exact.length === 1) return choose(options.indexOf(exact[0]));
    }
  }

  function open(found, text) {
    options = found;
    list.replaceChildren(...found.map(optionRow));
    message.textContent = text;
    setExpanded(true);
    activate(0);
  }

  function optionRow({ label, detail }, place) {
    const attributes = { id: `${list.id}-${place}`, role: "option", onclick: () => choose(place) };
    return html("li", attributes, clipped(label, "wraps"), detail && clipped(detail, "detail"));
  }

  function activate(place) {
    if (!options.length) return;
    active = (place + options.length) % options.length;
    [...list.children].forEach((row, index) => (row.ariaSelected = String(index === active)));
    input.setAttribute("aria-activedescendant", list.children[active].id);
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  function choose(place) {
    const option = options[place];
    if (!option) return;
    input.value = "";
    close();
    option.choose();
  }

  function forgetOptions() {
    clearTimeout(timer);
    turn++;
    options = [];
    input.removeAttribute("aria-activedescendant");
  }

  function close() {
    forgetOptions();
    setExpanded(false);
  }

  function setExpanded(expanded) {
    popup.hidden = !expanded;
    input.ariaExpanded = String(expanded);
  }

  const keys = {
    ArrowDown: () => (options.length ? activate(active + 1) : suggest()),
    ArrowUp: () => activate(active - 1),
    Enter: ({ repeat }) => repeat || (options.length ? choose(active) : chooseUnseen()),
    Escape: close,
  };
  input.addEventListener("keydown", (event) => {
    if (event.isComposing || !(event.key in keys)) return;
    event.preventDefault();
    keys[event.key](event);
  });
  input.addEventListener("input", () => {
    forgetOptions();
    timer = setTimeout(suggest, TYPING_PAUSE_MS);
  });
  input.addEventListener("click", suggest);
  input.addEventListener("blur", close);

  Object.assign(input, { role: "combobox", autocomplete: "off", spellcheck: false });
  input.setAttribute("aria-controls", list.id);
  list.ariaLabel = "Suggestions";
  container.append(popup);
  close();
}
