// Follows the server's state, and shows it in place of the workspace until the server is ready.

import { get, key } from "./api.js";
import { byId } from "./dom.js";

const POLL_MS = 3000;
const RETRY_MS = 1000;
const SCREENS = ["waiting", "key-form", "workspace"];
const KEYS = { full: "Full key", read: "Read key", open: "No key needed" };
const TROUBLES = { 0: "No connection", 403: "Not allowed", 503: "Not ready" };

/** Calls `onServing(reply, changed)` with each reply of GET /release. */
export function connect(onServing) {
  let timer;
  let activeReleases = null;

  async function poll() {
    clearTimeout(timer);
    let serving;
    try {
      serving = await get("release");
    } catch (error) {
      activeReleases = null;
      if (error.status === 401) return askForKey();
      showTrouble(error);
      return pollIn(RETRY_MS);
    }
    const previous = activeReleases;
    activeReleases = `${serving.live.release} ${serving.canary?.release} ${serving.canary?.percent}`;
    showScreen("workspace");
    showStatus(`Serving on ${serving.device.toUpperCase()}`, true);
    Object.assign(byId("access"), { textContent: KEYS[serving.access], hidden: false });
    pollIn(POLL_MS);
    onServing(serving, activeReleases !== previous);
  }

  function pollIn(delay) {
    clearTimeout(timer);
    timer = setTimeout(poll, delay);
  }

  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    key.set(byId("key").value.trim());
    event.target.reset();
    poll();
  });
  byId("forget-key").addEventListener("click", changeKey);
  poll();
}

/** Reloading leaves nothing in the page that the old key fetched. */
export function changeKey() {
  key.forget();
  location.reload();
}

function askForKey() {
  byId("key-refused").hidden = !key.get();
  key.forget();
  showScreen("key-form");
  showStatus("Locked", false);
  byId("access").hidden = true;
  byId("key").focus();
}

function showTrouble(error) {
  const trouble = TROUBLES[error.status] ?? "Server error";
  showStatus(trouble, false);
  // A temporary failure must not hide what the reader is looking at.
  if (!byId("workspace").hidden) return;
  const waiting = byId("waiting");
  const explanation = `This page keeps trying. For now, ${error.message}.`;
  if (waiting.querySelector("p").textContent !== explanation) {
    waiting.querySelector("h2").textContent = trouble;
    waiting.querySelector("p").textContent = explanation;
  }
  showScreen("waiting");
}

function showScreen(shown) {
  for (const screen of SCREENS) byId(screen).hidden = screen !== shown;
  byId("forget-key").hidden = !key.get();
}

function showStatus(text, healthy) {
  Object.assign(byId("status"), { textContent: text, hidden: false });
  byId("status").classList.toggle("healthy", healthy);
}
