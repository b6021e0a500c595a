// The table of functions or labels. Only the rows in view exist, so it is as quick with 100,000 as with 10.
import { byId, bytes, count, countRan, counted, describe, element, functions, labels, sum, timeOf, traced } from "./model.js";
/** @import { Item } from "./model.js" */

/** The height that the style sheet gives a row, and how many it shows, with the heading. */
const ROW_HEIGHT = 28;
const ROWS_IN_VIEW = 20;
/** Browsers cap an element's height. Past this, a pixel of scrolling moves further. */
const MOST_HEIGHT = 8e6;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} className
 * @property {(item: Item) => string | number} key What it sorts by.
 * @property {(item: Item) => (string | Node)[]} show
 * @property {(ofLabels: boolean) => boolean} [wanted]
 */

const hasSources = functions.some((item) => item.source);

/**
 * A name whose last part stays in sight while the path before it is cut short.
 * @param {Item} item
 */
function nameCell({ parts: [path, last], status, inlined }) {
  const parts = [element("span", "path", path), element("span", "", last)];
  return element("div", "", element("i", status), ...parts, inlined ? element("small", "", "inlined too") : "");
}

/** @type {Column[]} */
const COLUMNS = [
  { heading: "Name", className: "name", key: (item) => item.name, show: (item) => [nameCell(item)] },
  { heading: "Label", className: "label", key: (item) => item.label, show: (item) => [item.label], wanted: (ofLabels) => !ofLabels },
  {
    heading: "Functions ran", className: "number", key: (item) => countRan(item.members), wanted: (ofLabels) => ofLabels,
    show: (item) => [`${count(countRan(item.members))} of ${count(item.members.length)}`],
  },
  {
    heading: "Calls", className: "number calls", key: (item) => (item.status === "skipped" ? -1 : item.calls),
    show: (item) => [{ ran: count(item.calls), unused: "never ran", skipped: "skipped" }[item.status]],
  },
  .../** @type {const} */ ([["Total", "total"], ["Self", "self"]]).map(([heading, key]) => ({
    heading, className: "number narrow", wanted: () => traced,
    key: (/** @type {Item} */ item) => item[key],
    show: (/** @type {Item} */ item) => [item.total > 0 ? timeOf(item, key) : ""],
  })),
  { heading: "Size", className: "number narrow", key: (item) => item.size, show: (item) => [bytes(item.size)] },
  {
    heading: "Unused", className: "number narrow", key: (item) => item.unusedSize, wanted: (ofLabels) => ofLabels,
    show: (item) => [bytes(item.unusedSize)],
  },
  {
    heading: "Source", className: "source", key: (item) => item.source, wanted: (ofLabels) => hasSources && !ofLabels,
    show: (item) => [item.source.split(/[/\\]/).slice(-2).join("/")],
  },
];

const [rowsChoice, statusChoice] = ["rows", "status"].map((id) => /** @type {HTMLSelectElement} */ (byId(id)));
const scroller = byId("scroller");
let sortedBy = COLUMNS.filter((column) => column.heading === (traced ? "Self" : "Calls"))[0];
let descending = true;
/** @type {Column[]} */
let shownColumns = [];
/** @type {Item[]} */
let sortedItems = [];
/** @type {Item[]} */
let listedItems = [];

export function sortTable() {
  const ofLabels = rowsChoice.value === "labels";
  const keyed = (ofLabels ? labels : functions).map((item) => ({ item, key: sortedBy.key(item) }));
  keyed.sort((a, b) => (a.key === b.key ? b.item.size - a.item.size : a.key < b.key === descending ? 1 : -1));
  sortedItems = keyed.map(({ item }) => item);
  shownColumns = COLUMNS.filter((column) => column.wanted?.(ofLabels) ?? true);
  byId("columns").replaceChildren(...shownColumns.map(columnHeading));
  filterTable();
}

/** @param {Column} column */
function columnHeading(column) {
  const cell = element("th", column.className, element("button", "", column.heading));
  if (column === sortedBy) cell.ariaSort = descending ? "descending" : "ascending";
  cell.onclick = () => {
    descending = column === sortedBy ? !descending : column.className.includes("number");
    sortedBy = column;
    sortTable();
    byId("columns").querySelectorAll("button")[shownColumns.indexOf(column)].focus({ preventScroll: true });
  };
  return cell;
}

export function filterTable() {
  listedItems = sortedItems.filter((item) => item.found && (!statusChoice.value || item.status === statusChoice.value));
  const noun = rowsChoice.value === "labels" ? "label" : "function";
  byId("matches").textContent = `${counted(listedItems.length, noun)} · ${bytes(sum(listedItems, "size"))}`;
  byId("extent").style.height = `${Math.min(MOST_HEIGHT, (listedItems.length + 1) * ROW_HEIGHT)}px`;
  scroller.scrollTop = 0;
  drawRows();
}

function drawRows() {
  const room = ROWS_IN_VIEW - 1;
  const scrolled = scroller.scrollTop / Math.max(1, scroller.scrollHeight - scroller.clientHeight);
  const first = Math.round(Math.min(1, Math.max(0, scrolled)) * Math.max(0, listedItems.length - room));
  const rows = listedItems.slice(first, first + room).map((item) => {
    const row = element("tr", item.status, ...shownColumns.map((column) => element("td", column.className, ...column.show(item))));
    row.title = describe(item).join("\n");
    return row;
  });
  byId("lines").replaceChildren(...rows);
}

scroller.onscroll = drawRows;
rowsChoice.onchange = sortTable;
statusChoice.onchange = filterTable;
