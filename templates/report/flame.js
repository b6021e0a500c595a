// The call tree as a flame graph, with callers above their callees.
import { Chart, colour, isDark } from "./canvas.js";
import { callNoun, captionsOf, data, functions, sourceOf } from "./model.js";
import { byId, counted, duration, percent, signed } from "./text.js";
import { chosenFrom, go, view } from "./view.js";
/** @import { Item } from "./model.js" */

/**
 * @typedef {object} Frame One call path.
 * @property {number} index
 * @property {Item} item
 * @property {Frame | undefined} caller
 * @property {number} depth From 1.
 * @property {number} start
 * @property {number} total
 * @property {number} calls
 * @property {number} estimates 1 if its time is an estimate, and 2 if its calls are too.
 */

const FRAME_HEIGHT = 19;
/** A canvas has a greatest height. Zooming in reaches deeper frames, and more callers than this are drawn thinner. */
const MOST_LEVELS = 60;

const flame = new Chart("flame", () => go({ frame: String(chosenFrom(frames, view.frame)?.caller?.index ?? "") }));
/** The time at which the next frame of each depth starts. */
const nextStart = [0, 0];
/** @type {Frame[]} The latest frame of each depth. */
const openFrames = [];
export const frames = data.frames.map(([item, depth, total, calls, estimates], index) => {
  const start = nextStart[depth];
  nextStart[depth] += total;
  nextStart[depth + 1] = start;
  return (openFrames[depth] = { index, item: functions[item], caller: openFrames[depth - 1], depth, start, total, calls, estimates });
});
const wholeTrace = { depth: 1, start: 0, total: nextStart[1] };

/**
 * The sign of an estimate, if a frame's `estimates` reach this level.
 * @param {number} estimates
 * @param {1 | 2} level
 */
export function markOf(estimates, level) {
  return estimates >= level ? "~" : "";
}

/** The frames that the search matches, and their callers. */
function framesOnAMatch() {
  const onAMatch = frames.map((frame) => frame.item.found);
  for (const { index, caller } of frames.toReversed()) {
    if (caller && onAMatch[index]) onAMatch[caller.index] = true;
  }
  return onAMatch;
}

/**
 * @param {Frame} frame
 * @param {boolean} dark
 */
function fillOfFrame({ index, item, total }, dark) {
  // Neighbours differ a little in lightness. Steps of the golden angle keep labels apart in hue.
  const lightness = (dark ? 0.44 : 0.81) + (item.name.length % 5) * 0.016;
  let [chroma, hue] = [0.085, (250 + data.functions.label[item.index] * 137.5) % 360];
  const old = data.oldTotals?.[index];
  if (old !== undefined) [chroma, hue] = [0.14 * Math.sqrt(Math.abs(total - old) / Math.max(total, old)), total > old ? 50 : 250];
  return `oklch(${lightness} ${item.found ? chroma : 0.015} ${hue})`;
}

export function drawFlame() {
  byId("flame-section").hidden = wholeTrace.total === 0;
  if (wholeTrace.total === 0) return;
  const zoomed = chosenFrom(frames, view.frame) ?? wholeTrace;
  byId("flame-back").hidden = zoomed === wholeTrace;
  const scale = flame.canvas.clientWidth / zoomed.total;
  const callers = zoomed.depth - 1;
  const callerHeight = FRAME_HEIGHT * Math.min(1, MOST_LEVELS / callers);
  const visible = [];
  for (const frame of frames) {
    const x = Math.max(0, frame.start - zoomed.start) * scale;
    const width = Math.min(zoomed.total, frame.start + frame.total - zoomed.start) * scale - x;
    const level = frame.depth - zoomed.depth;
    const height = level < 0 ? callerHeight : FRAME_HEIGHT;
    if (width >= 0.5 && level < MOST_LEVELS) visible.push({ frame, box: { x, y: callers * callerHeight + level * height, width, height } });
  }
  flame.canvas.style.height = `${visible.reduce((most, { box }) => Math.max(most, box.y), 0) + FRAME_HEIGHT}px`;
  flame.begin();
  flame.context.font = "11px system-ui, sans-serif";
  const [dark, onAMatch] = [isDark(colour("card")), framesOnAMatch()];
  for (const { frame, box } of visible) {
    const { index, item, total, calls, estimates } = frame;
    flame.context.globalAlpha = onAMatch[index] ? 1 : 0.25;
    flame.fill(box, fillOfFrame(frame, dark));
    flame.context.globalAlpha = onAMatch[index] ? 1 : 0.55;
    if (box.width >= 36) flame.caption(box, captionsOf(item).map((caption) => markOf(estimates, 1) + caption), dark ? "#fff" : "#10151c");
    const time = () => `${markOf(estimates, 1)}${duration(total)} (${percent(total, wholeTrace.total)}) in ${markOf(estimates, 2)}${counted(calls, callNoun(item))}`;
    const old = data.oldTotals?.[index];
    const change = () => (old === undefined ? "" : `${signed(total - old, duration)} from ${duration(old)} in the old run`);
    const lines = () => [item.name, time(), change(), `Label: ${item.label}`, sourceOf(item)].filter(Boolean);
    const click = () => go({ frame: String(index), function: String(item.index) });
    flame.targets.push({ ...box, subject: frame, lines, click });
  }
  flame.finish(flame.targets);
}

if (data.oldTotals) byId("flame-legend").textContent = "Width is time in the new run. Orange is slower than in the old, blue is faster.";
if (frames.some((frame) => frame.estimates > 0)) byId("flame-legend").append(" A time marked ~ is an estimate.");
byId("flame-back").onclick = () => go({ frame: "" });
