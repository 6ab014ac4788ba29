// Calls the server, with the key if there is one.

const KEY_SLOT = "kni-key";
const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  /** `status` is 0 when no reply came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY_SLOT),
  set: (value) => sessionStorage.setItem(KEY_SLOT, value),
  forget: () => sessionStorage.removeItem(KEY_SLOT),
};

/** `query` is whatever URLSearchParams takes. */
export function get(path, query = {}) {
  return call(`${path}?${new URLSearchParams(query)}`, { method: "GET" });
}

export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body) });
}

async function call(url, options) {
  // No user sees the console's lists, so they must not lower a release's click rate.
  const headers = { ...options.headers, ...authorization(), "X-Kni-Count": "false" };
  const request = { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(url, { ...request, cache: "no-store" }).catch(() => {
    throw new ApiError(0, "the server did not answer");
  });
  // A gateway in front of the server may answer in HTML.
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new ApiError(response.status, describe(reply?.error, response.status));
}

function authorization() {
  if (!key.get()) return {};
  // A header holds bytes, and the server compares them with its key in UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key.get()));
  return { Authorization: `Bearer ${bytes}` };
}

function describe(error, status) {
  if (!error?.message) return `the server gave an unexpected reply, with status ${status}`;
  // Drop the field's path, because the reader never saw the request that it points into.
  return error.message.replace(`${error.field}: `, "");
}
