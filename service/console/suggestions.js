// What the search boxes suggest: items, and the text of filters, rules and context.

import { get } from "./api.js";
import { count, nameOf } from "./format.js";

export const SUGGESTIONS = 8;

const DEFAULT_FACTOR = "2";
const DEFAULT_CAP = "2";

export async function itemOptions(text, choose) {
  const { items } = await get("items", { q: text, limit: SUGGESTIONS });
  return items.map((entry) => ({
    label: nameOf(entry),
    detail: entry.title && entry.item,
    choose: () => choose(entry),
  }));
}

export async function filters(text) {
  const [, sign, rest] = text.match(/^(-?)(.*)$/s);
  const { attributes } = await get("attributes", { q: rest, limit: SUGGESTIONS });
  const lists = attributes.map(({ name, values, range }) => {
    const listed = values.map(({ value, items }) => ({
      label: `${sign}${name}:${value}`,
      detail: `${count(items)} ${items === 1 ? "item" : "items"}`,
    }));
    const span = range && { label: `${sign}${name}:${range.join("..")}`, detail: "a range" };
    return span ? [span, ...listed] : listed;
  });
  // Each attribute gets its commonest value before any gets a second.
  const ranked = lists.flatMap((list) => list.map((option, rank) => ({ option, rank })));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ option }) => option);
}

export async function boosts(text) {
  const [, filter, factor] = text.match(/^(.*?)(?:\*([\d.]*))?$/s);
  const suffix = `*${factor || DEFAULT_FACTOR}`;
  return (await filters(filter)).map(({ label, detail }) => ({ label: label + suffix, detail }));
}

export function caps(text, { live }) {
  const [, name, most] = text.match(/^(.*?)(?::(\d*))?$/s);
  const labels = live.attributes.filter((known) => contains(known, name));
  return labels.map((known) => ({ label: `${known}:${most || DEFAULT_CAP}` }));
}

export function contexts(text, { live, canary }) {
  const fields = Object.entries({ ...canary?.context_values, ...live.context_values });
  if (!live.context.length && !canary?.context.length) {
    throw new Error("this release knows no context; train with --context to use any");
  }
  return fields
    .flatMap(([name, values]) => (values.length ? values : [1]).map((value) => `${name}:${value}`))
    .filter((label) => contains(label, text))
    .map((label) => ({ label }));
}

const contains = (text, part) => text.toLowerCase().includes(part.toLowerCase());
