// Marks the functions that the search matches.
import { captionsOf, functions, sourceOf } from "./model.js";
import { view } from "./view.js";

/** @type {string[] | undefined} For each function: its name, its name in the table, its label and its source. */
let searchTexts;

/** Makes the texts that a search looks in. With many functions that takes a while, so it is best done while idle. */
export function prepareSearch() {
  return (searchTexts ??= functions.map((item) => {
    const [listed] = captionsOf(item);
    return [item.name, listed === item.name ? "" : listed, item.label, sourceOf(item)].join("\n").toLowerCase();
  }));
}

/**
 * A word matches as text anywhere, or as a glob of a whole name or path. `…` stands for what a chart left out.
 * @param {string} word
 * @returns {(text: string) => boolean}
 */
function matcherOf(word) {
  if (!/[*?…]/.test(word)) return (text) => text.includes(word);
  const pattern = word.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", ".").replace(/[*…]+/g, ".*");
  // A glob need not spell out parameters, generic arguments or a line number.
  const glob = new RegExp(word.includes("…") ? pattern : `^${pattern}($|[(<]|::<|:\\d+$)`, "m");
  return (text) => text.includes(word) || glob.test(text);
}

/** A test of a text in lower case for each word of the search. */
export function searchMatchers() {
  return view.search.toLowerCase().split(/\s+/).filter(Boolean).map(matcherOf);
}

export function applySearch() {
  const matchers = searchMatchers();
  const texts = matchers.length > 0 ? prepareSearch() : [];
  for (const item of functions) item.found = matchers.every((matches) => matches(texts[item.index]));
}
