// How the run differs from an old one.
import { data } from "./model.js";
import { searchMatchers } from "./search.js";
import { button, byId, count, duration, element, signed } from "./text.js";
import { go } from "./view.js";
/** @import { Change } from "./model.js" */

/** The rest are reached by searching. */
const CHANGES_SHOWN = data.limit ?? 30;

/**
 * The difference, the old figure and the new. A run that does not list the function spent nothing in it.
 * @param {Change} change
 * @param {"calls" | "self_ns"} key
 * @param {(figure: number) => string} show
 */
function compared(change, key, show) {
  const [old, now] = [change.old, change.new].map((side) => (side === null ? 0 : (side[key] ?? null)));
  // With times, it is they that may be estimates.
  const isUncertain = key === "self_ns" || !("self_ns" in (change.old ?? change.new ?? {}));
  const mark = isUncertain && (change.old?.estimated || change.new?.estimated) ? "~" : "";
  const cells = [old === null || now === null ? null : signed(now - old, show), ...[old, now].map((figure) => (figure === null ? null : show(figure)))];
  return cells.map((cell) => element("td", "number", cell === null ? "?" : mark + cell));
}

/**
 * @param {string} title
 * @param {Change[]} changes
 */
function changeTable(title, changes) {
  if (changes.length === 0) return [];
  const timed = "self_ns" in (changes[0].old ?? changes[0].new ?? {});
  const headings = ["Calls", "Old", "New", ...(timed ? ["Self", "Old", "New"] : [])].map((heading) => element("th", "number", heading));
  const rows = changes.slice(0, CHANGES_SHOWN).map((change) => {
    const remark = change.old === null ? "not in the old profile" : change.new === null ? "not in the new profile" : change.file;
    const name = element("td", "", button("link", change.name, () => go({ search: change.name })), remark ? element("small", "", remark) : "");
    return element("tr", "", ...compared(change, "calls", count), ...(timed ? compared(change, "self_ns", duration) : []), name);
  });
  const extent = rows.length < changes.length ? `the first ${count(rows.length)} of ${count(changes.length)}` : count(changes.length);
  return [element("h3", "", `${title}: ${extent}`), element("table", "", element("tr", "", ...headings, element("th", "", "Function")), ...rows)];
}

/**
 * @param {string} title
 * @param {{file: string, lines: number[]}[]} files
 */
function lineList(title, files = []) {
  const entries = files.map(({ file, lines }) =>
    element("p", "", button("link", file, () => go({ file, line: String(lines[0]) })), element("small", "", lines.join(", "))));
  return entries.length === 0 ? [] : [element("h3", "", title), ...entries];
}

export function drawChanges() {
  const { diff } = data;
  byId("changes-section").hidden = diff === null;
  if (diff === null) return;
  const matchers = searchMatchers();
  const found = (/** @type {Change[]} */ changes) =>
    changes.filter(({ name, file = "" }) => matchers.every((matches) => matches(`${name}\n${file}`.toLowerCase())));
  const edited = diff.lines?.edited ?? [];
  const parts = [
    ...changeTable("Newly ran", found(diff.newly_ran)),
    ...changeTable("No longer runs", found(diff.no_longer_runs)),
    ...changeTable("Changed most", found(diff.changed)),
    ...changeTable("Not counted or not timed in full, so not compared", found(diff.unknown)),
    ...lineList("Lines that newly ran", diff.lines?.newly_ran),
    ...lineList("Lines that no longer run", diff.lines?.no_longer_run),
    ...(edited.length > 0 ? [element("p", "", `Edited between the runs, so not compared by line: ${edited.join(", ")}`)] : []),
  ];
  byId("changes").replaceChildren(...(parts.length > 0 ? parts : [matchers.length > 0 ? "No change matches the search." : "No difference."]));
}
