// The table of functions or labels. Only the rows in view exist, so it is as quick with 100,000 as with 10.
import { PERCENTILES, STATUS_NAMES, callNoun, captionsOf, countRan, data, describe, functions, labelOver, labels, ofSource, percentileOf, sourceOf, sum, timeOf, timed } from "./model.js";
import { byId, bytes, count, counted, element } from "./text.js";
import { go, view } from "./view.js";
/** @import { Item } from "./model.js" */

/** The height that the style sheet gives a row, and how many it shows below the heading. */
const ROW_HEIGHT = 28;
const ROWS_IN_VIEW = 19;
/** Browsers cap an element's height. Past this, a pixel of scrolling moves further. */
const MOST_HEIGHT = 8e6;
/** The least that the names get. A narrower table scrolls sideways. */
const NAME_WIDTH = 240;

/**
 * @typedef {object} Column
 * @property {string} id What `--sort` and the URL call it.
 * @property {string} heading
 * @property {number} [width] The names take what the others leave.
 * @property {boolean} [isText] Texts sort upwards at first, and figures downwards.
 * @property {(item: Item) => string | number} key
 * @property {(item: Item) => string | Node} show
 * @property {(ofLabels: boolean) => boolean} [wanted]
 */

const hasSources = functions.some((item) => item.file);

/**
 * A name whose last part stays in sight while the path before it is cut short.
 * @param {Item} item
 */
function nameCell(item) {
  const [listed] = item.members ? [item.name] : captionsOf(item);
  const split = item.members ? 0 : -data.functions.shortNames[item.index][1];
  const remarks = [callNoun(item) === "poll" && "polls", item.status !== "unknown" && item.remark].filter(Boolean);
  const remark = remarks.length > 0 ? element("small", "", remarks.join(", ")) : "";
  return element("div", "", element("i", item.status), element("span", "path", listed.slice(0, split)), element("span", "", listed.slice(split)), remark);
}

/** @param {Item} item */
function sourceCell({ file, line }) {
  const short = file.split(/[/\\]/).slice(-2).join("/");
  return element("div", "", element("span", "path", short), line ? element("span", "whole", `:${line}`) : "");
}

/** @param {Item} item */
function linesOf({ index }) {
  return data.functions.lines[index];
}

/** @type {Column[]} */
const COLUMNS = [
  { id: "name", heading: "Name", isText: true, key: (item) => item.name, show: nameCell },
  {
    id: "ran", heading: "Functions ran", width: 130, wanted: (ofLabels) => ofLabels, key: (item) => countRan(item.members ?? []),
    show: ({ members }) => `${count(countRan(members ?? []))} of ${count(members?.length ?? 0)}`,
  },
  {
    id: "calls", heading: "Calls", width: 120, key: (item) => (item.status === "unknown" ? -1 : item.calls),
    show: (item) => (item.status === "ran" ? (item.estimated ? "~" : "") + count(item.calls) : STATUS_NAMES[item.status]),
  },
  {
    id: "lines", heading: "Lines ran", width: 100, wanted: (ofLabels) => ofSource && !ofLabels,
    key: (item) => linesOf(item)[0] / (linesOf(item)[1] || Infinity), show: (item) => (linesOf(item)[1] ? linesOf(item).join(" of ") : ""),
  },
  .../** @type {const} */ ([["total", "Total"], ["self", "Self"]]).map(([id, heading]) => ({
    id, heading, width: 100, wanted: () => timed,
    key: (/** @type {Item} */ item) => item[id],
    show: (/** @type {Item} */ item) => (item[id] > 0 || item.total > 0 && id === "self" ? timeOf(item, id) : ""),
  })),
  ...PERCENTILES.map((id, position) => ({
    id, heading: id === "max" ? "Max" : id, width: 100,
    // The details have all four.
    wanted: (/** @type {boolean} */ ofLabels) => timed && !ofLabels && ["p99", "max", hasSources || "p50", data.sort].includes(id),
    key: (/** @type {Item} */ item) => data.functions.lengths[item.index]?.percentiles[position]?.[0] ?? -1,
    show: (/** @type {Item} */ item) => percentileOf(item, position),
  })),
  { id: "size", heading: "Size", width: 92, key: (item) => item.size, show: (item) => bytes(item.size) },
  {
    id: "unused", heading: "Unused", width: 92, wanted: (ofLabels) => ofLabels || ofSource || data.sort === "unused",
    key: (item) => item.unusedSize, show: (item) => bytes(item.unusedSize),
  },
  { id: "label", heading: "Label", width: 140, isText: true, wanted: (ofLabels) => !ofLabels, key: (item) => item.label, show: (item) => item.label },
  {
    id: "source", heading: "Source", width: 200, isText: true, wanted: (ofLabels) => hasSources && !ofLabels,
    key: (item) => item.file + String(item.line).padStart(10), show: sourceCell,
  },
];

const scroller = byId("scroller");
/** @type {Column[]} */
let shownColumns = [];
let sortedBy = COLUMNS[0];
/** @type {Item[]} */
let sortedFunctions = [];
/** @type {Item[]} */
let listedItems = [];
/** The positions in `listedItems` of the first row in view, and of the row that the keys are on. */
let [firstRow, activeRow] = [0, 0];

function isDescending() {
  return Boolean(sortedBy.isText) === Boolean(view.reversed);
}

/** @param {Item[]} items */
function sorted(items) {
  const [keys, descending] = [items.map(sortedBy.key), isDescending()];
  const order = [...items.keys()].sort((a, b) => (keys[a] === keys[b] ? items[b].size - items[a].size : keys[a] < keys[b] === descending ? 1 : -1));
  return order.map((index) => items[index]);
}

export function sortTable() {
  const ofLabels = view.rows === "labels";
  shownColumns = COLUMNS.filter((column) => column.wanted?.(ofLabels) ?? true);
  [sortedBy] = [view.sort, data.sort, "self"].flatMap((id) => shownColumns.filter((column) => column.id === id));
  if (!ofLabels) sortedFunctions = sorted(functions);
  byId("columns").replaceChildren(...shownColumns.map(columnHeading));
  byId("table").style.minWidth = `${shownColumns.reduce((total, column) => total + (column.width ?? NAME_WIDTH), 0)}px`;
}

/** @param {Column} column */
function classOf({ id, isText }) {
  return isText ? id : `${id} number`;
}

/** @param {Column} column */
function columnHeading(column) {
  const cell = element("th", classOf(column), element("button", "", column.heading));
  if (column.width) cell.style.width = `${column.width}px`;
  if (column === sortedBy) cell.ariaSort = isDescending() ? "descending" : "ascending";
  cell.onclick = () => {
    go({ sort: column.id, reversed: column === sortedBy && !view.reversed ? "1" : "" });
    byId("columns").querySelectorAll("button")[shownColumns.indexOf(column)].focus({ preventScroll: true });
  };
  return cell;
}

/** Each label with the sums of the functions that the search matches. */
function matchingLabels() {
  return labels.flatMap((label) => {
    const found = label.members.filter((item) => item.found);
    // Frames of one label may enclose each other, so a part of it has no known total.
    const part = () => ({ ...labelOver(label.index, found), total: 0, remark: `${count(found.length)} of ${count(label.members.length)} match` });
    return found.length === 0 ? [] : [found.length === label.members.length ? label : part()];
  });
}

export function filterTable() {
  const ofLabels = view.rows === "labels";
  const { label, status } = view;
  const passes = (/** @type {Item} */ item) => item.found && (!label || item.label === label) && (!status || item.status === status);
  const matching = (ofLabels ? sorted(matchingLabels()) : sortedFunctions).filter(passes);
  listedItems = data.limit === null || view.all ? matching : matching.slice(0, data.limit);
  byId("matches").textContent = `${counted(matching.length, ofLabels ? "label" : "function")} · ${bytes(sum(matching, "size"))}`;
  byId("show-all").hidden = listedItems.length === matching.length;
  byId("show-all").textContent = `Showing the first ${count(listedItems.length)}: show all`;
  byId("extent").style.height = `${Math.min(MOST_HEIGHT, (listedItems.length + 1) * ROW_HEIGHT)}px`;
  scroller.ariaRowCount = String(listedItems.length + 1);
  scroller.scrollTop = firstRow = activeRow = 0;
  drawRows();
}

/** @param {Item} item */
function openItem(item) {
  go(item.members ? { rows: "functions", label: item.name } : { function: String(item.index) });
}

function drawRows() {
  const rows = listedItems.slice(firstRow, firstRow + ROWS_IN_VIEW).map((item, offset) => {
    const row = element("tr", item.status, ...shownColumns.map((column) => element("td", classOf(column), column.show(item))));
    row.title = [item.name, ...describe(item), sourceOf(item)].join("\n").trim();
    row.ariaRowIndex = String(firstRow + offset + 2);
    if (firstRow + offset === activeRow) row.id = "active-row";
    row.onclick = () => {
      activeRow = firstRow + offset;
      drawRows();
      openItem(item);
    };
    return row;
  });
  byId("lines").replaceChildren(...rows);
}

/** How far the scroller moves for one row. */
function pixelsPerRow() {
  return Math.max(1, scroller.scrollHeight - scroller.clientHeight) / Math.max(1, listedItems.length - ROWS_IN_VIEW);
}

scroller.onscroll = () => {
  firstRow = Math.max(0, Math.min(Math.round(scroller.scrollTop / pixelsPerRow()), listedItems.length - ROWS_IN_VIEW));
  activeRow = Math.max(firstRow, Math.min(activeRow, firstRow + ROWS_IN_VIEW - 1));
  drawRows();
};

scroller.onkeydown = (event) => {
  if (event.target !== scroller || listedItems.length === 0) return;
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: ROWS_IN_VIEW, PageUp: -ROWS_IN_VIEW, End: Infinity, Home: -Infinity }[event.key];
  if (event.key === "Enter") openItem(listedItems[activeRow]);
  if (step === undefined) return;
  event.preventDefault();
  activeRow = Math.max(0, Math.min(activeRow + step, listedItems.length - 1));
  firstRow = Math.max(activeRow - ROWS_IN_VIEW + 1, Math.min(firstRow, activeRow));
  scroller.scrollTop = firstRow * pixelsPerRow();
  drawRows();
  byId("active-row").scrollIntoView({ block: "nearest" });
};

byId("show-all").onclick = () => go({ all: "1" });
