// The panel with all that is known of one function.
import { frames, markOf } from "./flame.js";
import { histogramOf } from "./histogram.js";
import { callNoun, captionsOf, data, describe, functions, ofSource, sourceOf, textAt } from "./model.js";
import { button, byId, bytes, count, counted, duration, element } from "./text.js";
import { chosenFrom, go, view } from "./view.js";
/** @import { Frame } from "./flame.js" */
/** @import { Item } from "./model.js" */

const RELATIVES_SHOWN = 12;

/**
 * @param {string} heading
 * @param {[string | Node, string][]} rows Each a name and its figures.
 * @param {number} all How many rows there would be without a limit.
 */
function listOf(heading, rows, all) {
  const entries = rows.map(([name, figures]) => element("li", "", name, element("small", "", figures)));
  if (all > rows.length) entries.push(element("li", "", element("small", "", `and ${count(all - rows.length)} more`)));
  return all === 0 ? [] : [element("h3", "", heading), element("ul", "", ...entries)];
}

/** @param {Item} item */
function copiesOf({ index }) {
  const [all, copies] = ofSource ? data.functions.copies[index] : [0, []];
  const rows = [...Map.groupBy(copies, ([instance]) => instance).values()].flatMap((ofInstance) =>
    ofInstance.map(([instance, host, calls, estimated, size], position) => {
      const times = calls === null ? "unknown" : calls === 0 ? "never ran" : (estimated ? "about " : "") + counted(calls, "call");
      const figures = `${times} · ${bytes(size)}${host === null ? "" : ` · inlined in ${textAt(host)}`}`;
      return /** @type {[string | Node, string]} */ ([position === 0 ? element("code", "", textAt(instance)) : "", figures]);
    }));
  return listOf("Instances and inlined copies", rows, all);
}

/**
 * The callers or the callees, by the time of those calls.
 * @param {string} heading
 * @param {Frame[]} calls
 * @param {(frame: Frame) => Item | undefined} relativeOf
 */
function relativesOf(heading, calls, relativeOf) {
  const sums = [...Map.groupBy(calls, relativeOf)].flatMap(([item, own]) => {
    // A recursive call's time is already in that of the same call further out.
    const isOutermost = (/** @type {Frame} */ frame) => {
      let outer = frame.caller;
      while (outer && !(outer.item === frame.item && outer.caller?.item === frame.caller?.item)) outer = outer.caller;
      return outer === undefined;
    };
    const ns = own.filter(isOutermost).reduce((total, frame) => total + frame.total, 0);
    const calls = own.reduce((total, frame) => total + frame.calls, 0);
    const estimates = own.reduce((most, frame) => Math.max(most, frame.estimates), 0);
    const figures = `${markOf(estimates, 2)}${counted(calls, callNoun(own[0].item))} · ${markOf(estimates, 1)}${duration(ns)}`;
    return item ? [{ item, ns, figures }] : [];
  });
  const shown = sums.sort((a, b) => b.ns - a.ns).slice(0, RELATIVES_SHOWN);
  return listOf(heading, shown.map(({ item, figures }) => [
    button("link", captionsOf(item)[0], () => go({ function: String(item.index) })),
    figures,
  ]), sums.length);
}

/**
 * A button that changes the view, and brings a section into sight.
 * @param {string} text
 * @param {Parameters<typeof go>[0]} changes
 * @param {string} section
 */
function jump(text, changes, section) {
  return button("", text, () => {
    go(changes);
    byId(section).scrollIntoView();
  });
}

/** @type {Element | null} What had the focus before the panel took it. */
let opener = null;

export function drawDetails() {
  const [panel, item] = [byId("details"), chosenFrom(functions, view.function)];
  const hadFocus = panel.contains(document.activeElement);
  panel.hidden = item === undefined;
  if (item === undefined) return hadFocus && opener instanceof HTMLElement && opener.focus({ preventScroll: true });
  const own = frames.filter((frame) => frame.item === item);
  const [heaviest] = own.toSorted((a, b) => b.total - a.total);
  const hasFile = data.files.some(({ path }) => path === item.file);
  byId("details-name").textContent = item.name;
  byId("details-body").replaceChildren(
    ...[...describe(item), sourceOf(item)].filter(Boolean).map((line) => element("p", "", line)),
    hasFile ? jump("Show the source", { file: item.file, line: String(item.line) }, "source-section") : "",
    heaviest ? jump("Find in the flame graph", { frame: String(heaviest.index) }, "flame-section") : "",
    ...histogramOf(item),
    ...copiesOf(item),
    ...relativesOf("Callers", own, (frame) => frame.caller?.item),
    ...relativesOf("Callees", frames.filter((frame) => frame.caller?.item === item), (frame) => frame.item),
  );
  if (!hadFocus) opener = document.activeElement;
  // In a chart the keys go on moving among the shapes.
  if (!(opener instanceof HTMLCanvasElement) || hadFocus) panel.focus({ preventScroll: true });
}

byId("details-close").onclick = () => go({ function: "" });
addEventListener("keydown", (event) => event.key === "Escape" && go({ function: "" }));
