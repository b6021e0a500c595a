// The lengths of a function's calls: its percentiles, above a histogram on a logarithmic axis.
import { PERCENTILES, callNoun, data, percentileOf } from "./model.js";
import { counted, duration, element, percent } from "./text.js";
/** @import { Item } from "./model.js" */

/** The tool makes this many bins of each doubling. */
const BINS_PER_DOUBLING = 4;
const [FEWEST_BARS, MOST_BARS] = [16, 48];

/**
 * The least length in a bin, as `bin` in the tool's `html/times.rs` numbers them.
 * @param {number} bin
 */
function startOfBin(bin) {
  return Math.floor(2 ** Math.floor(bin / BINS_PER_DOUBLING) * (1 + (bin % BINS_PER_DOUBLING) / BINS_PER_DOUBLING));
}

/**
 * Bars from the shortest call to the longest, with room around a narrow range, and several bins to a bar in a wide one.
 * @param {[number, number][]} bins
 */
function barsOf(bins) {
  const [first, last] = [bins[0][0], bins[bins.length - 1][0]];
  const width = Math.ceil((last - first + 1) / MOST_BARS);
  const used = Math.ceil((last - first + 1) / width);
  const start = Math.max(0, first - Math.max(0, (FEWEST_BARS - used) >> 1));
  const bars = Array.from({ length: Math.max(used, FEWEST_BARS) }, (_, position) => ({
    from: position + start === 0 ? 0 : startOfBin(start + position * width), to: startOfBin(start + (position + 1) * width), calls: 0,
  }));
  for (const [bin, calls] of bins) bars[Math.floor((bin - start) / width)].calls += calls;
  return bars;
}

/** @param {Item} item */
export function histogramOf(item) {
  const lengths = data.functions.lengths[item.index];
  if (!lengths) return [];
  const noun = callNoun(item);
  const figures = PERCENTILES.map((name, position) =>
    element("div", "", element("dt", "", name), element("dd", "", percentileOf(item, position) || "unknown")));
  const parts = [element("h3", "", `Length of a ${noun}`), element("dl", "percentiles", ...figures)];
  if (lengths.bins.length === 0) return parts;

  const bars = barsOf(lengths.bins);
  const [all, most] = [bars.reduce((total, bar) => total + bar.calls, 0), Math.max(...bars.map((bar) => bar.calls))];
  const summary = `${item.totalMark === "~" ? "Scaled up from a sample" : `Of ${counted(all, noun)} that ended`}. Point at a bar for its share.`;
  const reading = element("small", "reading", summary);
  const chart = element("div", "histogram", ...bars.map(({ from, to, calls }) => {
    const bar = element("span", "");
    if (calls === 0) return bar;
    const text = `${duration(from)} to ${duration(to)}: ${item.totalMark === "~" ? "about " : ""}${counted(calls, noun)} (${percent(calls, all)})`;
    // The rare slow call is often what the reader is after, so no bar is too low to see.
    bar.style.setProperty("--height", `max(3px, ${(100 * calls) / most}%)`);
    Object.assign(bar, { tabIndex: 0, role: "img", ariaLabel: text });
    bar.onpointerenter = bar.onfocus = () => (reading.textContent = text);
    return bar;
  }));
  const ends = [bars[0].from, bars[bars.length >> 1].from, bars[bars.length - 1].to];
  return [...parts, chart, element("div", "axis", ...ends.map((ns) => element("small", "", duration(ns)))), reading];
}
