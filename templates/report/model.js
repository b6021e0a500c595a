// The report's data. The tool joins the scripts of this folder into one module, without their `import` lines.
import { byId, bytes, count, counted, duration } from "./text.js";

/** @typedef {"ran" | "never_ran" | "never_called" | "unknown"} Status */
/** @typedef {{ran: number, unused: number, unknown: number}} Share */
/** @typedef {[number, number | null, number | null, boolean, number]} Copy */
/** @typedef {{percentiles: ([number, string] | null)[], bins: [number, number][]}} Lengths */

/**
 * @typedef {object} Data What `Data` in the tool's `html/data.rs` writes. That file explains the fields.
 * @property {string} title
 * @property {number} profiles
 * @property {boolean} timed
 * @property {string} kind
 * @property {number | null} threads
 * @property {string[]} caveats
 * @property {Record<"functions" | "ran" | "size" | "unusedSize" | "labels" | "unusedLabels" | "calls" | "ns", number>
 *   & {partlyTimed: boolean, lines: Share | null}} whole
 * @property {string[]} notes
 * @property {[string, string] | null} exclude
 * @property {string} sort
 * @property {number | null} limit
 * @property {{name: string, total: number, status: Status, totalMark: string, selfMark: string}[]} labels
 * @property {Record<"label" | "status" | "size" | "unusedSize" | "total" | "self" | "polled", number[]>
 *   & Record<"calls" | "remark" | "file" | "line", (number | null)[]> & {estimated: boolean[], marks: [string, string][]}
 *   & {name: string[], shortNames: [string | null, number, string, string][], lines: [number, number][],
 *     copies: [number, Copy[]][], lengths: (Lengths | null)[]}} functions
 * @property {string[]} texts
 * @property {[number, number, number, number, number][]} frames
 * @property {SourceFile[]} files
 * @property {Record<"newly_ran" | "no_longer_runs" | "changed" | "unknown", Change[]>
 *   & {lines?: Record<"newly_ran" | "no_longer_run", {file: string, lines: number[]}[]> & {edited: string[]}} | null} diff
 * @property {number[] | null} oldTotals
 */

/** @typedef {{calls: number | null, estimated?: boolean, self_ns?: number | null}} Figures */
/** @typedef {{name: string, file?: string, old: Figures | null, new: Figures | null}} Change As in the JSON report. */

/**
 * @typedef {object} SourceFile
 * @property {string} path
 * @property {Share} share
 * @property {[number, number | null, number, number][]} lines
 * @property {string[]} text
 * @property {string | null} missing
 */

/**
 * @typedef {object} Item A function, or a label with the sums of some of its functions.
 * @property {number} index Its position among the functions, or among the labels.
 * @property {string} name
 * @property {string} label
 * @property {Status} status
 * @property {number} size
 * @property {number} unusedSize
 * @property {number} calls
 * @property {boolean} estimated
 * @property {number} total
 * @property {number} self
 * @property {string} totalMark The sign of an estimate or a bound, if the total is one.
 * @property {string} selfMark
 * @property {string} remark
 * @property {string} file
 * @property {number} line
 * @property {Item[] | null} members The functions that a label sums, the largest first.
 * @property {boolean} found Whether the search matches it.
 */

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent ?? "");
export const { timed } = data;
export const ofSource = data.whole.lines !== null;

export const PERCENTILES = ["p50", "p90", "p99", "max"];

export const STATUS_NAMES = {
  ran: "ran",
  never_ran: "never ran",
  never_called: "never called",
  unknown: ofSource ? "unknown" : "skipped",
};

/** @param {number | null} index */
export function textAt(index) {
  return index === null ? "" : data.texts[index];
}

/** @type {Item[]} */
export const functions = data.functions.name.map((name, index) => {
  const fields = data.functions;
  return {
    index,
    name,
    label: data.labels[fields.label[index]].name,
    status: /** @type {Status} */ (textAt(fields.status[index])),
    size: fields.size[index],
    unusedSize: fields.unusedSize[index],
    calls: fields.calls[index] ?? 0,
    estimated: ofSource && fields.estimated[index],
    total: timed ? fields.total[index] : 0,
    self: timed ? fields.self[index] : 0,
    totalMark: timed ? fields.marks[index][0] : "",
    selfMark: timed ? fields.marks[index][1] : "",
    remark: textAt(fields.remark[index]),
    file: textAt(fields.file[index]),
    line: fields.line[index] ?? 0,
    members: null,
    found: true,
  };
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
  return items.reduce((total, item) => total + Number(item.status === "ran"), 0);
}

/**
 * A label with the sums of these of its functions. Its status stays that of them all.
 * @param {number} index
 * @param {Item[]} members
 * @returns {Item & {members: Item[]}}
 */
export function labelOver(index, members) {
  const { name } = data.labels[index];
  return {
    ...data.labels[index], index, members,
    label: name,
    size: sum(members, "size"),
    unusedSize: sum(members, "unusedSize"),
    calls: sum(members, "calls"),
    estimated: members.some((member) => member.estimated),
    self: sum(members, "self"),
    remark: "", file: "", line: 0, found: true,
  };
}

/** @type {Item[][]} */
const membersOf = data.labels.map(() => []);
for (const item of functions) membersOf[data.functions.label[item.index]].push(item);
export const labels = membersOf.map((members, index) => labelOver(index, members.sort((a, b) => b.size - a.size)));

/**
 * A function's name as the table shows it, and then in the shorter forms that a chart may need.
 * @param {Item} item
 */
export function captionsOf({ index, name }) {
  const [abridged, , ...endings] = data.functions.shortNames[index];
  return [abridged ?? name, ...endings];
}

/** @param {Item} item */
export function sourceOf({ file, line }) {
  return line ? `${file}:${line}` : file;
}

/**
 * @param {Item} item
 * @param {"total" | "self"} key
 */
export function timeOf(item, key) {
  return item[`${key}Mark`] + duration(item[key]);
}

/**
 * One of a function's `PERCENTILES` with its mark, or nothing if it is unknown.
 * @param {Item} item
 * @param {number} position
 */
export function percentileOf({ index }, position) {
  const figure = data.functions.lengths[index]?.percentiles[position];
  return figure ? figure[1] + duration(figure[0]) : "";
}

const polled = new Set(data.functions.polled);

/** @param {Item} item */
export function callNoun({ index, members }) {
  return !members && polled.has(index) ? "poll" : "call";
}

/**
 * An item's figures, a line each.
 * @param {Item} item
 */
export function describe(item) {
  const calls = item.status === "ran" ? (item.estimated ? "about " : "") + counted(item.calls, callNoun(item)) : STATUS_NAMES[item.status];
  const [linesRan, lines] = ofSource && !item.members ? data.functions.lines[item.index] : [0, 0];
  return [
    `${calls} · ${bytes(item.size)}`,
    item.members ? `${count(countRan(item.members))} of ${counted(item.members.length, "function")} ran` : `Label: ${item.label}`,
    lines > 0 ? `${count(linesRan)} of ${counted(lines, "line")} ran` : "",
    item.total > 0 ? `${timeOf(item, "total")} in total, ${timeOf(item, "self")} in its own code` : "",
    item.totalMark === "~" ? "Its times are estimates: only a sample of the calls was timed" : "",
    item.remark === "inlined too" ? "Inlined too: those copies are not counted" : item.remark,
  ].filter(Boolean);
}
