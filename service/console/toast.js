// Shows a short-lived message, which screen readers also announce.

import { byId } from "./dom.js";

const SHOWN_MS = 3500;
const FAILURE_SHOWN_MS = 10_000;

let timer;

export function toast(text, { failed = false } = {}) {
  const element = byId("toast");
  element.textContent = text;
  element.classList.toggle("failed", failed);
  clearTimeout(timer);
  timer = setTimeout(() => element.replaceChildren(), failed ? FAILURE_SHOWN_MS : SHOWN_MS);
}
