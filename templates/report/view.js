// What the reader has chosen to see. It lives in the URL, so a reload, a copied link and Back all keep it.
import { data } from "./model.js";

const DEFAULT_VIEW = {
  search: "",
  rows: "functions",
  status: "",
  label: "",
  sort: data.sort,
  reversed: "",
  /** Set once the reader asks for more rows than `--limit`. */
  all: "",
  /** The positions of the function whose details are open, and of the frame that the flame graph is zoomed to. */
  function: "",
  frame: "",
  file: "",
  line: "",
  theme: "",
};

/** @typedef {typeof DEFAULT_VIEW} View */

export const view = { ...DEFAULT_VIEW };

const VIEW_KEYS = /** @type {(keyof View)[]} */ (Object.keys(DEFAULT_VIEW));

/** @type {{keys: (keyof View)[], update: () => void}[]} */
const watchers = [];

/**
 * Calls `update` now, and again whenever one of the keys changes.
 * @param {(keyof View)[]} keys
 * @param {() => void} update
 */
export function watch(keys, update) {
  watchers.push({ keys, update });
  update();
}

/** @param {View} next */
function adopt(next) {
  const changed = VIEW_KEYS.filter((key) => next[key] !== view[key]);
  Object.assign(view, next);
  for (const { keys, update } of watchers) {
    if (keys.some((key) => changed.includes(key))) update();
  }
}

function adoptUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  adopt(/** @type {View} */ (Object.fromEntries(VIEW_KEYS.map((key) => [key, given.get(key) ?? DEFAULT_VIEW[key]]))));
}

/**
 * Changes the view, as a step that Back undoes. Changes in a row that have the same `gesture` are one step.
 * @param {Partial<View>} changes
 * @param {string} [gesture]
 */
export function go(changes, gesture) {
  const next = { ...view, ...changes };
  if (VIEW_KEYS.every((key) => next[key] === view[key])) return;
  const chosen = VIEW_KEYS.filter((key) => next[key] !== DEFAULT_VIEW[key]).map((key) => [key, next[key]]);
  const isContinued = gesture !== undefined && history.state === gesture;
  history[isContinued ? "replaceState" : "pushState"](gesture ?? null, "", `#${new URLSearchParams(chosen)}`);
  adopt(next);
}

/**
 * What a position in the view stands for, if anything. A link may have been edited, or be to another report.
 * @template Element
 * @param {Element[]} list
 * @param {string} position
 * @returns {Element | undefined}
 */
export function chosenFrom(list, position) {
  return position === "" ? undefined : list[Number(position)];
}

addEventListener("popstate", adoptUrl);
adoptUrl();
