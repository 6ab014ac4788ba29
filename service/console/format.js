// How names and numbers are written.

const MINUS = "−";

export const nameOf = ({ item, title }) => title || item;

export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;

export const count = (number) => number.toLocaleString("en");

export function signed(number, digits = 2) {
  const size = Math.abs(number).toFixed(digits);
  if (Number(size) === 0) return size;
  return (number < 0 ? MINUS : "+") + size;
}

/** `film.film.costume_design` reads as `costume design`. */
export function inWords(relation) {
  return relation.split(/[./#]/).at(-1).replaceAll("_", " ") || relation;
}

export function moment(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
