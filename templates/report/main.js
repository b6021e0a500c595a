// Fills in the page, and connects the search box and the theme to its parts.
import { colour, isDark } from "./canvas.js";
import { drawFlame } from "./flame.js";
import { byId, bytes, count, counted, data, duration, element, functions, labels, percent, traced } from "./model.js";
import { filterTable, sortTable } from "./table.js";
import { drawTreemap } from "./treemap.js";

function fillInText() {
  document.title = `${data.title} · cargo instrument`;
  byId("title").textContent = data.title;
  byId("subtitle").textContent = `${traced ? "trace" : "call counts"} from ${counted(data.profiles, "profile")}`;

  byId("caveats").append(...data.caveats.map((caveat) => element("p", "", caveat)));

  const { whole } = data;
  const figures = [
    ["Functions that ran", count(whole.ran), `of ${count(whole.functions)}`],
    ["Code that never ran", bytes(whole.unused_size), `${percent(whole.unused_size, whole.size)} of ${bytes(whole.size)}`],
    ["Labels that never ran", count(whole.unused_labels), `of ${count(whole.labels)}`],
    data.threads === null
      ? ["Calls", count(whole.calls), ""]
      : [`Time on ${counted(data.threads, "thread")}`, (whole.partly_timed ? "≥" : "") + duration(whole.ns), counted(whole.calls, "call")],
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

let drawPending = false;

/** Redraws both charts once, however many changes come before the next frame. */
function drawCharts() {
  if (drawPending) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    drawTreemap();
    drawFlame();
  });
}

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
searchBox.oninput = () => {
  const words = searchBox.value.toLowerCase().split(/\s+/);
  for (const item of functions) item.found = words.every((word) => item.text.includes(word));
  for (const label of labels) label.found = label.members.some((item) => item.found);
  filterTable();
  drawCharts();
};

byId("theme").onclick = () => {
  document.documentElement.dataset.theme = isDark(colour("card")) ? "light" : "dark";
  drawCharts();
};
matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
addEventListener("resize", drawCharts);

fillInText();
sortTable();
drawTreemap();
drawFlame();
