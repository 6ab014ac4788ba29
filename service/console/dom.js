// Builds elements. Strings only ever become text nodes, so no title or id can become markup.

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
