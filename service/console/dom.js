// Builds elements. Strings only ever become text nodes, so no title or id can become markup.

const drawn = new WeakMap();

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(label, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, label);
}

/** Shows untrusted text on one line, in its own writing direction, and in full in a tooltip. */
export function clipped(text, className = "") {
  return html("bdi", { class: `clipped ${className}`, title: text }, text);
}

export function chip(label, onRemove, ...content) {
  const attributes = { class: "quiet", "aria-label": `Remove ${label}` };
  return html("li", {}, content, button("×", onRemove, attributes));
}

/** `rows` holds the cells of each row, of which the first is its heading. */
export function figureTable(headings, rows) {
  const line = ([heading, ...cells]) => html("tr", {}, html("th", { scope: "row" }, heading), cells);
  const head = html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)));
  const parts = [html("thead", {}, head), html("tbody", {}, rows.map(line))];
  const table = html("table", { class: "metrics number" }, parts);
  return html("div", { class: "scrolls", tabindex: 0 }, table);
}

/** Calls `draw` only if `data` has changed, because a redraw drops the selection and the focus. */
export function redraw(element, data, draw) {
  const snapshot = JSON.stringify(data);
  if (drawn.get(element) !== snapshot) element.replaceChildren(...draw().filter(Boolean));
  drawn.set(element, snapshot);
}

export function emptyState(headline, advice) {
  return html("div", { class: "empty" }, html("strong", {}, headline), html("p", {}, advice));
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The page's security policy forbids style attributes, but allows setProperty.
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}
