// Code size by label and function, coloured by whether and how often each ran.
import { Chart, colour, css, isDark } from "./canvas.js";
import { byId, bytes, describe, functions, labels, percent } from "./model.js";
/** @import { Box } from "./canvas.js" */
/** @import { Item } from "./model.js" */

const treemap = new Chart("treemap");
const mostCalls = functions.reduce((most, item) => Math.max(most, item.calls), 2);
/** @type {Item | null} */
let openLabel = null;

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

/** @param {Item | null} label */
function zoomTreemap(label) {
  openLabel = label;
  byId("treemap-back").hidden = label === null;
  drawTreemap();
}

/**
 * Puts a name in the search box, and so in the table.
 * @param {string} name
 */
function searchFor(name) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  search.value = name;
  search.dispatchEvent(new Event("input"));
}

export function drawTreemap() {
  const [seldom, often, unused, skipped, text] = ["seldom", "often", "unused", "skipped", "text"].map(colour);
  const { context } = treemap;

  /**
   * @param {Item} label
   * @param {Item} item
   * @param {Box} box
   */
  const drawFunction = (label, item, box) => {
    const heat = Math.log(item.calls) / Math.log(mostCalls);
    const ran = () => seldom.map((low, channel) => Math.round(low + (often[channel] - low) * heat));
    const fill = item.status === "ran" ? ran() : item.status === "unused" ? unused : skipped;
    context.globalAlpha = item.found ? 1 : 0.18;
    treemap.fill(box, css(fill));
    if (box.width >= 44 && box.height >= 15) treemap.caption(box, item.captions, isDark(fill) ? "#fff" : "#10151c");
    const click = () => (openLabel || labels.length === 1 ? searchFor(item.name) : zoomTreemap(label));
    treemap.targets.push({ ...box, lines: () => describe(item), click });
  };

  const shown = openLabel ? [openLabel] : labels.toSorted((a, b) => b.size - a.size);
  squarify(shown, treemap.begin(), (label, box) => {
    const gap = Math.min(box.width, box.height) > 16 ? 5 : 0;
    const heading = box.width > 44 && box.height > 44 ? 20 : 0;
    const share = label.status === "unused" ? "never ran" : `${percent(label.unusedSize, label.size)} unused`;
    const sized = `${label.name} · ${bytes(label.size)}`;
    context.globalAlpha = 1;
    context.font = "600 12px system-ui, sans-serif";
    treemap.caption({ ...box, x: box.x - 4, height: heading }, [`${sized} · ${share}`, sized, label.name], css(text));
    treemap.targets.push({ ...box, lines: () => describe(label), click: () => zoomTreemap(openLabel ? null : label) });
    context.font = "11px system-ui, sans-serif";
    // Functions of one status lie together, so that the unused share of a label shows as one area.
    const statuses = ["ran", "unused", "skipped"].map((status) => {
      const members = label.members.filter((item) => item.status === status);
      return { members, size: members.reduce((total, item) => total + item.size, 0) };
    });
    const inner = { x: box.x, y: box.y + heading, width: box.width - gap, height: box.height - heading - gap };
    squarify(statuses.sort((a, b) => b.size - a.size), inner, ({ members }, area) => {
      squarify(members, area, (item, cell) => drawFunction(label, item, cell));
    });
  });
}

byId("treemap-back").onclick = () => zoomTreemap(null);
