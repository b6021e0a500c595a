// The report's data, and the helpers that the treemap, the flame graph and the table share. The tool joins the scripts
// of this folder into one module, without their `import` lines. Names reach the page only as text.

/**
 * @typedef {object} Data What `Data` in the tool's `html.rs` writes.
 * @property {string} title
 * @property {number} profiles
 * @property {number | null} threads
 * @property {string[]} caveats
 * @property {Whole} whole
 * @property {string[]} notes
 * @property {[string, string] | null} exclude
 * @property {[string, number, "ran" | "never_ran" | "never_called" | "unknown", boolean][]} labels
 * @property {string[]} files
 * @property {[string, number, number, number | null, number, number, boolean, string | null, number | null, number | null, boolean][]} functions
 * @property {[string | null, number, string, string][]} short_names
 * @property {[number, number, number, number][]} frames
 */

/**
 * @typedef {Record<"functions" | "ran" | "size" | "unused_size" | "labels" | "unused_labels" | "calls" | "ns", number>
 *   & {partly_timed: boolean}} Whole The figures of all functions, whatever the report was filtered by.
 */

/**
 * @typedef {object} Item A function, or a label with the sums of its functions.
 * @property {string} name
 * @property {[string, string]} parts Its name in the table: the path, which may be cut short, and the last part.
 * @property {string[]} captions Its name in a chart, in shorter and shorter forms.
 * @property {string} label
 * @property {number} hue Its label's.
 * @property {"ran" | "unused" | "skipped"} status
 * @property {number} size
 * @property {number} unusedSize
 * @property {number} calls
 * @property {number} total
 * @property {number} self
 * @property {boolean} partlyTimed Whether its times are lower bounds.
 * @property {boolean} inlined
 * @property {string | null} reason Why it was skipped.
 * @property {string} source
 * @property {Item[]} members A label's functions, the largest first.
 * @property {string} text What a search looks in.
 * @property {boolean} found Whether the search matches it.
 */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent ?? "");
export const traced = data.threads !== null;

/** @type {Item[][]} */
const membersOf = data.labels.map(() => []);

export const functions = data.functions.map(([name, labelIndex, size, calls, total, self, inlined, reason, file, line, partlyTimed], index) => {
  const label = data.labels[labelIndex][0];
  const source = file === null ? "" : data.files[file] + (line ? `:${line}` : "");
  const [abridged, lastLength, ...endings] = data.short_names[index];
  const listed = abridged ?? name;
  /** @type {Item} */
  const item = {
    name, label, size, total, self, inlined, reason, source, partlyTimed,
    parts: [listed.slice(0, -lastLength), listed.slice(-lastLength)],
    captions: [listed, ...endings],
    // Steps of the golden angle keep neighbouring labels far apart in colour.
    hue: (250 + labelIndex * 137.5) % 360,
    status: calls === null ? "skipped" : calls > 0 ? "ran" : "unused",
    unusedSize: calls === 0 ? size : 0,
    calls: calls ?? 0,
    members: [],
    text: `${name}\n${label}\n${source}`.toLowerCase(),
    found: true,
  };
  membersOf[labelIndex].push(item);
  return item;
});

/**
 * @param {Item[]} items
 * @param {"size" | "unusedSize" | "calls" | "self"} key
 */
export function sum(items, key) {
  return items.reduce((total, item) => total + item[key], 0);
}

/** @param {Item[]} items */
export function countRan(items) {
  return items.filter((item) => item.status === "ran").length;
}

/** @type {Item[]} */
export const labels = data.labels.map(([name, total, status, partlyTimed], labelIndex) => {
  const members = membersOf[labelIndex].sort((a, b) => b.size - a.size);
  return {
    ...members[0], name, total, members, partlyTimed,
    parts: ["", name],
    status: /** @type {const} */ ({ ran: "ran", never_ran: "unused", never_called: "unused", unknown: "skipped" })[status],
    size: sum(members, "size"),
    unusedSize: sum(members, "unusedSize"),
    calls: sum(members, "calls"),
    self: sum(members, "self"),
    inlined: false,
    reason: null,
    source: "",
  };
});

const grouped = new Intl.NumberFormat("en");

/** @param {number} number */
export function count(number) {
  return grouped.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${value.toFixed(unit === 0 ? 0 : 1)} ${units[unit]}`;
}

/** @param {number} size */
export function bytes(size) {
  return scaled(size, 1024, ["B", "KiB", "MiB", "GiB"]);
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

/**
 * @param {Item} item
 * @param {"total" | "self"} key
 */
export function timeOf(item, key) {
  return (item.partlyTimed ? "≥" : "") + duration(item[key]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/**
 * The lines of an item's tooltip.
 * @param {Item} item
 */
export function describe(item) {
  const calls = { ran: counted(item.calls, "call"), unused: "Never ran", skipped: "Not counted" }[item.status];
  return [
    item.name,
    `${calls} · ${bytes(item.size)}`,
    item.members.length > 0
      ? `${count(countRan(item.members))} of ${counted(item.members.length, "function")} ran`
      : `Label: ${item.label}`,
    item.total > 0 ? `${timeOf(item, "total")} in total, ${timeOf(item, "self")} in its own code` : "",
    item.reason === null ? "" : `Skipped: ${item.reason}`,
    item.inlined ? "Inlined too: those copies are not counted" : "",
    item.source,
  ].filter(Boolean);
}
