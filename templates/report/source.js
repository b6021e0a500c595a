// The tree of source files with their coverage, and one file with a count beside each line.
import { data } from "./model.js";
import { button, byId, count, coverage, element } from "./text.js";
import { go, view } from "./view.js";
/** @import { Share, SourceFile } from "./model.js" */

/** With more files than this, folders start closed. */
const FILES_IN_SIGHT = 60;

/** @param {SourceFile[]} files */
function meterOf(files) {
  const [ran, unused] = /** @type {const} */ (["ran", "unused"]).map((key) => files.reduce((total, file) => total + file.share[key], 0));
  const meter = element("span", "meter", coverage({ ran, unused }));
  meter.style.setProperty("--share", `${(100 * ran) / (ran + unused || 1)}%`);
  meter.title = `${count(ran)} of ${count(ran + unused)} lines ran`;
  return meter;
}

/**
 * The entries of one folder. A chain of folders with nothing else in them is one entry.
 * @param {SourceFile[]} files In order of path.
 * @param {number} start Where the folder's own part of their paths ends.
 * @returns {HTMLElement[]}
 */
function folderEntries(files, start) {
  const folderEnd = (/** @type {string} */ path, from = start) => path.indexOf("/", from) + 1;
  const entries = Map.groupBy(files, ({ path }) => path.slice(0, folderEnd(path) || undefined));
  return [...entries].map(([prefix, within]) => {
    const [first, last] = [within[0].path, within[within.length - 1].path];
    if (prefix === first) {
      const entry = button("entry", "", () => go({ file: first, line: "" }));
      entry.dataset.path = first;
      entry.append(element("span", "", first.slice(start)), meterOf(within));
      return entry;
    }
    let end = prefix.length;
    while (folderEnd(first, end) && last.startsWith(first.slice(0, folderEnd(first, end)))) end = folderEnd(first, end);
    const summary = element("summary", "entry", element("span", "", first.slice(start, end)), meterOf(within));
    const folder = element("details", "", summary, ...folderEntries(within, end));
    folder.toggleAttribute("open", data.files.length <= FILES_IN_SIGHT && !prefix.startsWith("/"));
    return folder;
  });
}

export function drawFileTree() {
  byId("source-section").hidden = data.files.length === 0;
  // The project's own files have relative paths, and go first.
  const isForeign = (/** @type {SourceFile} */ file) => Number(file.path.startsWith("/"));
  byId("files").append(...folderEntries(data.files.toSorted((a, b) => isForeign(a) - isForeign(b)), 0));
}

/**
 * Each kind of line has a mark of its own as well as a colour.
 * @param {number} number
 * @param {string} text
 * @param {SourceFile["lines"][number] | undefined} counts
 */
function sourceLine(number, text, counts) {
  const [, times, waysTaken = 0, ways = 0] = counts ?? [];
  const [kind, shown] = times === undefined ? ["no-code", ""] : times === null ? ["unknown", "?"] : times === 0 ? ["never_ran", "✗ 0"] : ["ran", count(times)];
  const branches = element("td", "ways", times && ways ? `${waysTaken}/${ways}` : "");
  if (times && ways) branches.title = `${waysTaken} of the ${ways} ways of its branches were taken`;
  const row = element("tr", kind, element("th", "", String(number)), element("td", "times", shown), branches, element("td", "code", text));
  row.id = `line-${number}`;
  return row;
}

export function drawSource() {
  const file = data.files.find(({ path }) => path === view.file) ?? data.files.find(({ text }) => text.length > 0) ?? data.files[0];
  if (file === undefined) return;
  for (const entry of byId("files").querySelectorAll("button")) {
    entry.ariaCurrent = String(entry.dataset.path === file.path);
    if (entry.dataset.path !== view.file) continue;
    for (let folder = entry.closest("details"); folder; folder = folder.parentElement?.closest("details") ?? null) folder.open = true;
  }
  const { ran, unused } = file.share;
  byId("file-name").textContent = `${file.path} · ${count(ran)} of ${count(ran + unused)} lines ran`;
  byId("file-missing").textContent = file.missing;
  const counts = new Map(file.lines.map((line) => [line[0], line]));
  const numbers = new Set([...file.text.keys()].map((index) => index + 1).concat([...counts.keys()]));
  const rows = document.createDocumentFragment();
  for (const number of numbers) rows.append(sourceLine(number, file.text[number - 1] ?? "", counts.get(number)));
  byId("source-lines").replaceChildren(rows);
  const wanted = document.getElementById(`line-${view.line}`);
  wanted?.classList.add("wanted");
  byId("listing").scrollTop = Math.max(0, (wanted?.offsetTop ?? 0) - 60);
}
