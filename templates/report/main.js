// Fills in the page, and connects its controls and its parts to the view.
import { colour, isDark } from "./canvas.js";
import { drawChanges } from "./changes.js";
import { drawDetails } from "./details.js";
import { drawFlame } from "./flame.js";
import { STATUS_NAMES, data, functions, labels } from "./model.js";
import { applySearch, prepareSearch } from "./search.js";
import { drawFileTree, drawSource } from "./source.js";
import { filterTable, sortTable } from "./table.js";
import { byId, bytes, count, counted, coverage, duration, element, percent } from "./text.js";
import { drawTreemap } from "./treemap.js";
import { go, view, watch } from "./view.js";

/** The one that differs from probe to probe: its term, its figure and what stands beside that. */
function lastFigure() {
  const { lines, calls, ns, partlyTimed } = data.whole;
  if (lines !== null) return ["Lines that ran", coverage(lines), `${count(lines.ran)} of ${count(lines.ran + lines.unused)}`];
  if (!data.timed) return ["Calls", count(calls), ""];
  return [data.threads === null ? "Time" : `Time on ${counted(data.threads, "thread")}`, (partlyTimed ? "≥" : "") + duration(ns), counted(calls, "call")];
}

function fillInText() {
  const { whole } = data;
  document.title = `${data.title} · cargo instrument`;
  byId("title").textContent = data.title;
  byId("subtitle").textContent = `${data.kind} from ${counted(data.profiles, "profile")}`;
  byId("caveats").append(...data.caveats.map((caveat) => element("p", "", caveat)));
  if (data.kind === "timings") byId("changes-section").after(byId("flame-section"));
  byId("unknown-name").textContent = STATUS_NAMES.unknown;

  const figures = [
    ["Functions that ran", count(whole.ran), `of ${count(whole.functions)}`],
    ["Code that never ran", bytes(whole.unusedSize), `${percent(whole.unusedSize, whole.size)} of ${bytes(whole.size)}`],
    ["Labels that never ran", count(whole.unusedLabels), `of ${count(whole.labels)}`],
    lastFigure(),
  ];
  for (const [term, figure, aside] of figures) {
    byId("figures").append(element("div", "", element("dt", "", term), element("dd", "", figure, element("small", "", aside))));
  }

  byId("notes").append(...data.notes.map((note) => element("p", "", note)));
  if (data.exclude !== null) {
    const [advice, line] = data.exclude;
    byId("notes").append(element("p", "", advice), element("code", "", line));
  }
}

function connectControls() {
  const statuses = new Set(functions.map((item) => item.status));
  for (const [status, name] of Object.entries(STATUS_NAMES)) {
    if (status !== "never_called" || statuses.has(status)) byId("status").append(new Option(name[0].toUpperCase() + name.slice(1), status));
  }
  for (const name of labels.map((label) => label.name).sort()) byId("label").append(new Option(name, name));
  for (const key of /** @type {const} */ (["search", "rows", "status", "label"])) {
    const control = /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(key));
    control.oninput = () => go({ [key]: control.value }, key === "search" ? "typing" : undefined);
    watch([key], () => (control.value = view[key]));
  }
  byId("theme").onclick = () => go({ theme: isDark(colour("card")) ? "light" : "dark" });
  watch(["theme"], () => (document.documentElement.dataset.theme = view.theme));
}

function drawCharts() {
  drawTreemap();
  drawFlame();
}

let pendingDraw = 0;

/** A search changes with each key, so the charts wait for a pause while the table follows at once. */
function drawChartsSoon() {
  clearTimeout(pendingDraw);
  pendingDraw = window.setTimeout(drawCharts, 120);
}

fillInText();
connectControls();
drawFileTree();
watch(["search"], applySearch);
watch(["rows", "sort", "reversed"], sortTable);
watch(["rows", "sort", "reversed", "search", "status", "label", "all"], filterTable);
watch(["search"], drawChanges);
watch(["file", "line"], drawSource);
watch(["function"], drawDetails);
watch(["label", "frame", "theme"], drawCharts);
watch(["search"], drawChartsSoon);
matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
new ResizeObserver(drawChartsSoon).observe(byId("figures"));
requestAnimationFrame(() => setTimeout(prepareSearch));
