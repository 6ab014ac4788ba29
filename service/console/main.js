// Starts the console. The URL names the user, so that links and the Back button work.

import { get } from "./api.js";
import { connect } from "./connection.js";
import { byId } from "./dom.js";
import { nameOf } from "./format.js";
import { User, Visitor } from "./people.js";
import { showReleases } from "./releases.js";
import { attachSearch } from "./search.js";
import { Workspace } from "./workspace.js";

const SUGGESTIONS = 8;

const workspace = new Workspace();
const visitor = new Visitor();
let person = personInAddress();

function personInAddress() {
  const id = new URLSearchParams(location.hash.slice(1)).get("user");
  return id ? new User(id) : visitor;
}

async function findUsers(text) {
  const { users } = await get("users", { q: text, limit: SUGGESTIONS });
  const option = (user, detail) => ({
    label: user,
    detail,
    choose: () => (location.hash = new URLSearchParams({ user })),
  });
  const options = users.map((user) => option(user));
  // The search knows only the users in training, but any id may have events, or be given some.
  if (text && !users.includes(text)) options.push(option(text, "open this id"));
  return options;
}

async function findItems(text) {
  const { items } = await get("items", { q: text, limit: SUGGESTIONS });
  return items.map((entry) => ({
    label: nameOf(entry),
    detail: entry.title && entry.item,
    choose: () => workspace.like(entry),
  }));
}

attachSearch(byId("user-search"), findUsers);
attachSearch(byId("item-search"), findItems);

addEventListener("hashchange", () => {
  person = personInAddress();
  if (!byId("workspace").hidden) workspace.open(person);
});

connect((serving, changed) => {
  showReleases(serving);
  workspace.releases = [serving.live, serving.canary].filter(Boolean);
  if (!changed) return;
  workspace.controls.suggest(serving.live.attributes);
  workspace.open(person);
});
