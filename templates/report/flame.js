// A trace's call tree as a flame graph, with callers above their callees.
import { Chart, colour, isDark } from "./canvas.js";
import { byId, counted, data, duration, functions, percent } from "./model.js";

const FRAME_HEIGHT = 19;
/** A canvas has a greatest height. Zooming in reaches the frames below these. */
const MOST_LEVELS = 60;

const flame = new Chart("flame");
/** The time at which the next frame of each depth starts. */
const nextStart = [0, 0];
const flameFrames = data.frames.map(([index, depth, total, calls]) => {
  const start = nextStart[depth];
  nextStart[depth] += total;
  nextStart[depth + 1] = start;
  return { item: functions[index], depth, start, total, calls };
});
const wholeTrace = { depth: 0, start: 0, total: nextStart[1] };
let zoomed = wholeTrace;

/** @param {typeof wholeTrace} frame */
function zoomFlame(frame) {
  zoomed = frame;
  byId("flame-back").hidden = frame === wholeTrace;
  drawFlame();
}

export function drawFlame() {
  byId("flame-section").hidden = wholeTrace.total === 0;
  if (wholeTrace.total === 0) return;
  const scale = flame.canvas.clientWidth / zoomed.total;
  const top = Math.max(1, zoomed.depth - 5);
  const visible = flameFrames.flatMap((frame) => {
    const x = Math.max(0, frame.start - zoomed.start) * scale;
    const width = Math.min(zoomed.total, frame.start + frame.total - zoomed.start) * scale - x;
    const level = frame.depth - top;
    const box = { x, y: level * FRAME_HEIGHT, width, height: FRAME_HEIGHT };
    return width >= 0.5 && level >= 0 && level < MOST_LEVELS ? [{ frame, box }] : [];
  });
  flame.canvas.style.height = `${visible.reduce((most, { box }) => Math.max(most, box.y), 0) + FRAME_HEIGHT}px`;
  flame.begin();
  flame.context.font = "11px system-ui, sans-serif";
  const dark = isDark(colour("card"));
  for (const { frame, box } of visible) {
    const { item, depth, total, calls } = frame;
    // Neighbours of one label differ a little in lightness.
    const lightness = (dark ? 0.44 : 0.81) + (item.name.length % 5) * 0.016;
    flame.context.globalAlpha = item.found ? (depth < zoomed.depth ? 0.55 : 1) : 0.18;
    flame.fill(box, `oklch(${lightness} 0.085 ${item.hue})`);
    if (box.width >= 36) flame.caption(box, item.captions, dark ? "#fff" : "#10151c");
    const time = `${duration(total)} (${percent(total, wholeTrace.total)}) in ${counted(calls, "call")}`;
    const lines = () => [item.name, time, `Label: ${item.label}`, item.source].filter(Boolean);
    flame.targets.push({ ...box, lines, click: () => zoomFlame(frame === zoomed ? wholeTrace : frame) });
  }
}

byId("flame-back").onclick = () => zoomFlame(wholeTrace);
