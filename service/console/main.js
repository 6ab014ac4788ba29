// Starts the console. The URL names the user, so that links and the Back button work.

import { get } from "./api.js";
import { connect } from "./connection.js";
import { byId } from "./dom.js";
import { showExperiment } from "./experiment.js";
import { User, Visitor } from "./people.js";
import { showReleases } from "./releases.js";
import { attachSearch } from "./search.js";
import { itemOptions, SUGGESTIONS } from "./suggestions.js";
import { Workspace } from "./workspace.js";

const workspace = new Workspace();
const visitor = new Visitor();
let person = personInAddress();

function personInAddress() {
  const id = new URLSearchParams(location.hash.slice(1)).get("user");
  return id ? new User(id) : visitor;
}

async function findUsers(text) {
  const mayBrowse = workspace.serving.access !== "read";
  const { users } = mayBrowse ? await get("users", { q: text, limit: SUGGESTIONS }) : { users: [] };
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

attachSearch(byId("user-search"), findUsers);
attachSearch(byId("item-search"), (text) => itemOptions(text, (entry) => workspace.like(entry)));

addEventListener("hashchange", () => {
  person = personInAddress();
  if (!byId("workspace").hidden) workspace.open(person);
});

connect((serving, changed) => {
  showReleases(serving);
  showExperiment(serving.comparison);
  workspace.serving = serving;
  if (changed) workspace.open(person);
});
