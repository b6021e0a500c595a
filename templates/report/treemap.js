// Code size by label and function, coloured by whether and how often each ran.
import { Chart, colour, css, isDark } from "./canvas.js";
import { captionsOf, describe, functions, labels, sourceOf, sum } from "./model.js";
import { byId, bytes, counted, percent } from "./text.js";
import { go, view } from "./view.js";
/** @import { Box, Target } from "./canvas.js" */
/** @import { Item } from "./model.js" */

/** Functions that would get fewer square pixels than this are drawn as one area. */
const LEAST_AREA = 20;

const treemap = new Chart("treemap", () => go({ label: "" }));
const mostCalls = functions.reduce((most, item) => Math.max(most, item.calls), 2);

/**
 * Divides a box among parts, given largest first, in rows that keep them near square (Bruls, Huizing and van Wijk).
 * @template {{size: number}} Part
 * @param {Part[]} parts
 * @param {Box} box
 * @param {(part: Part, box: Box) => void} draw
 */
function squarify(parts, { x, y, width, height }, draw) {
  parts = parts.filter((part) => part.size > 0);
  const scale = (width * height) / parts.reduce((total, part) => total + part.size, 0);
  for (let start = 0, end = 0; start < parts.length && width > 0 && height > 0; start = end) {
    const side = Math.min(width, height);
    let area = 0;
    for (let worst = Infinity; end < parts.length; end++) {
      const grown = area + parts[end].size * scale;
      const square = (grown / side) ** 2;
      const ratio = Math.max((parts[start].size * scale) / square, square / (parts[end].size * scale));
      if (ratio > worst) break;
      [worst, area] = [ratio, grown];
    }
    const [thickness, upright] = [area / side, width >= height];
    let along = 0;
    for (const part of parts.slice(start, end)) {
      const length = (part.size * scale) / thickness;
      draw(part, upright ? { x, y: y + along, width: thickness, height: length } : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (upright) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
}

/** @typedef {{box: Box, items: Item[]}} Cell One function, or all those of a status that are too small to draw. */

/**
 * @param {Item[]} members The largest first.
 * @param {Box} box
 */
function cellsOf(members, box) {
  const least = (LEAST_AREA * sum(members, "size")) / (box.width * box.height);
  // Functions of one status lie together, so that the unused share of a label shows as one area.
  const statuses = [...Map.groupBy(members, (item) => item.status).values()].map((items) => ({ items, size: sum(items, "size") }));
  /** @type {Cell[]} */
  const cells = [];
  squarify(statuses.sort((a, b) => b.size - a.size), box, ({ items }, area) => {
    const small = items.filter((item) => item.size < least);
    const parts = items.slice(0, items.length - small.length).map((item) => ({ items: [item], size: item.size }));
    parts.push({ items: small, size: sum(small, "size") });
    squarify(parts.sort((a, b) => b.size - a.size), area, (part, cell) => cells.push({ box: cell, items: part.items }));
  });
  return cells;
}

/** A search changes only colours, so the layout is kept. */
let layout = { key: "", parts: /** @type {{label: Item, box: Box, heading: number, cells: Cell[]}[]} */ ([]) };

/**
 * @param {typeof labels} shown
 * @param {Box} whole
 */
function layOut(shown, whole) {
  const key = JSON.stringify([view.label, whole]);
  if (key === layout.key) return layout.parts;
  layout = { key, parts: [] };
  squarify(shown.toSorted((a, b) => b.size - a.size), whole, (label, box) => {
    const gap = Math.min(box.width, box.height) > 16 ? 5 : 0;
    const heading = box.width > 44 && box.height > 44 ? 20 : 0;
    const inner = { x: box.x, y: box.y + heading, width: box.width - gap, height: box.height - heading - gap };
    layout.parts.push({ label, box, heading, cells: cellsOf(label.members, inner) });
  });
  return layout.parts;
}

export function drawTreemap() {
  const [seldom, often, unused, skipped, text] = ["seldom", "often", "unused", "skipped", "text"].map(colour);
  const { context } = treemap;
  const chosen = labels.filter((label) => label.name === view.label);
  const shown = chosen.length > 0 ? chosen : labels;
  byId("treemap-back").hidden = view.label === "";

  /** @param {Item} item */
  const fillOf = ({ status, calls }) => {
    const heat = Math.log(Math.max(1, calls)) / Math.log(mostCalls);
    if (status === "ran") return seldom.map((low, channel) => Math.round(low + (often[channel] - low) * heat));
    return status === "unknown" ? skipped : unused;
  };

  /** @type {Target[]} */
  const stops = [];
  for (const { label, box, heading, cells } of layOut(shown, treemap.begin())) {
    const share = label.status === "never_ran" ? "never ran" : `${percent(label.unusedSize, label.size)} unused`;
    const sized = `${label.name} · ${bytes(label.size)}`;
    context.globalAlpha = 1;
    context.font = "600 12px system-ui, sans-serif";
    treemap.caption({ ...box, x: box.x - 4, height: heading }, [`${sized} · ${share}`, sized, label.name], css(text));
    const zoomIn = () => go({ label: label.name });
    const whole = { ...box, subject: label, lines: () => [label.name, ...describe(label)], click: zoomIn };
    treemap.targets.push(whole);
    if (shown.length > 1) stops.push(whole);

    context.font = "11px system-ui, sans-serif";
    for (const cell of cells) {
      const [item] = cell.items;
      const [fill, isOne] = [fillOf(item), cell.items.length === 1];
      context.globalAlpha = cell.items.some(({ found }) => found) ? 1 : 0.18;
      treemap.fill(cell.box, css(fill));
      const captions = () => (isOne ? captionsOf(item) : [counted(cell.items.length, "small function")]);
      if (cell.box.width >= 44) treemap.caption(cell.box, captions(), isDark(fill) ? "#fff" : "#10151c");
      const lines = () => (isOne ? [item.name, ...describe(item), sourceOf(item)] : [...captions(), bytes(sum(cell.items, "size"))]);
      const click = isOne && shown.length === 1 ? () => go({ function: String(item.index) }) : zoomIn;
      const target = { ...cell.box, subject: cell, lines, click };
      treemap.targets.push(target);
      if (shown.length === 1) stops.push(target);
    }
  }
  treemap.finish(stops);
}

byId("treemap-back").onclick = () => go({ label: "" });
