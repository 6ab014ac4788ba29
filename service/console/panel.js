// A part of the page that is filled from the server, with its loading and error states.

import { changeKey } from "./connection.js";
import { button, html } from "./dom.js";

export class Panel {
  #element;
  #turn = 0;

  constructor(element) {
    this.#element = element;
    element.classList.add("panel");
  }

  /**
   * Shows `render(await request())` or the failure, then calls `onShown` with the reply, if any.
   * Does neither if something newer was asked for meanwhile.
   */
  async load(request, render, onShown = () => {}) {
    const turn = ++this.#turn;
    this.#element.ariaBusy = "true";
    const { reply, error } = await request().then(
      (reply) => ({ reply }),
      (error) => ({ error }),
    );
    if (turn !== this.#turn) return;
    this.show(error ? failure(error, () => this.load(request, render, onShown)) : render(reply));
    onShown(reply);
  }

  /** The new element with the `data-place` that held the keyboard's focus inherits it. */
  show(content = []) {
    const focused = this.#element.contains(document.activeElement) && document.activeElement;
    this.#turn++;
    this.#element.ariaBusy = "false";
    this.#element.replaceChildren(...[content].flat().filter(Boolean));
    if (!focused) return;
    const place = focused.closest("[data-place]")?.dataset.place;
    const heir =
      this.#element.querySelector(`[data-place="${place}"]`) ??
      this.#element.querySelector("[data-place], button");
    heir?.focus({ preventScroll: true });
  }
}

function failure(error, retry) {
  const needsKey = error.status === 401 || error.status === 403;
  return html(
    "div",
    { class: "problem", role: "alert" },
    html("p", {}, error.message),
    needsKey && button("Use another key", changeKey),
    !needsKey && error.status !== 422 && button("Try again", retry),
  );
}
