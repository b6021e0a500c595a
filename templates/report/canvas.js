// What drawing the treemap and the flame graph have in common: colours, text that fits, the pointer and the keys.
import { byId, element } from "./text.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {Box & {subject: object, lines: () => string[], click: () => void}} Target */

/**
 * The red, green and blue of one of the style sheet's colours, in the current theme.
 * @param {string} name
 */
export function colour(name) {
  const probe = document.body.appendChild(element("span", ""));
  probe.style.color = `var(--${name})`;
  const channels = (getComputedStyle(probe).color.match(/\d+/g) ?? []).map(Number);
  probe.remove();
  return channels;
}

/** @param {number[]} channels */
export function css(channels) {
  return `rgb(${channels.join()})`;
}

/** @param {number[]} channels */
export function isDark([red, green, blue]) {
  return 0.3 * red + 0.59 * green + 0.11 * blue < 140;
}

/** @type {Record<string, [number, number] | undefined>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * Shows the tooltip near a point of the window, or hides it.
 * @param {Target | undefined} target
 */
function showTooltip(target, x = 0, y = 0) {
  const tooltip = byId("tooltip");
  const [heading = "", ...rest] = target?.lines() ?? [];
  tooltip.hidden = target === undefined;
  tooltip.replaceChildren(element("b", "", heading.slice(0, 600)), ...rest.map((line) => element("div", "", line)));
  const below = y + 16 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${below ? y + 16 : y - tooltip.offsetHeight - 8}px`;
}

/**
 * The target that an arrow key leads to: the nearest of those past that side of `from`.
 * @param {Target[]} targets
 * @param {Box} from
 * @param {[number, number]} direction
 */
function neighbour(targets, from, [right, down]) {
  let [nearest, least] = [/** @type {Target | undefined} */ (undefined), Infinity];
  for (const to of targets) {
    const across = [to.x - from.x - from.width, from.x - to.x - to.width];
    const along = [to.y - from.y - from.height, from.y - to.y - to.height];
    const ahead = right === 0 ? along[down > 0 ? 0 : 1] : across[right > 0 ? 0 : 1];
    const aside = Math.max(0, ...(right === 0 ? across : along).map((gap) => gap + 1));
    const distance = ahead + 100 * aside;
    if (to !== from && ahead > -0.01 && distance < least) [nearest, least] = [to, distance];
  }
  return nearest;
}

/** A canvas whose shapes have a tooltip, and can be chosen by a click or with the arrow keys and Enter. */
export class Chart {
  /**
   * @param {string} id
   * @param {() => void} zoomOut What Backspace does.
   */
  constructor(id, zoomOut) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.outline = byId(`${id}-outline`);
    /** @type {Target[]} Later ones lie on top. */
    this.targets = [];
    /** @type {Target[]} Those that the keys move among. */
    this.stops = [];
    /** @type {object | undefined} The subject of the one that they are on. */
    this.focused = undefined;
    // The second click of a double click would land on whatever the first one brought there.
    this.canvas.onclick = (event) => event.detail > 1 || this.targetAt(event)?.click();
    this.canvas.onpointerleave = () => showTooltip(undefined);
    this.canvas.onpointermove = (event) => showTooltip(this.targetAt(event), event.clientX, event.clientY);
    this.canvas.onfocus = this.canvas.onblur = () => this.showFocus();
    this.canvas.onkeydown = (event) => {
      const [stop, direction] = [this.currentStop(), DIRECTIONS[event.key]];
      if (stop === undefined || event.altKey || event.metaKey || event.ctrlKey) return;
      if (direction) this.focused = (neighbour(this.stops, stop, direction) ?? stop).subject;
      else if (event.key === "Enter" || event.key === " ") stop.click();
      else if (event.key === "Backspace") zoomOut();
      else return;
      event.preventDefault();
      this.showFocus(true);
    };
  }

  /** @returns {Target | undefined} */
  currentStop() {
    return this.stops.find((stop) => stop.subject === this.focused) ?? this.stops[0];
  }

  /** Outlines and describes the shape that the keys are on, if they are in use. */
  showFocus(byKey = this.canvas.matches(":focus-visible")) {
    const stop = byKey ? this.currentStop() : undefined;
    this.outline.hidden = stop === undefined;
    if (stop === undefined) return showTooltip(undefined);
    Object.assign(this.outline.style, { left: `${stop.x}px`, top: `${stop.y}px`, width: `${stop.width}px`, height: `${stop.height}px` });
    this.outline.scrollIntoView({ block: "nearest" });
    const { left, bottom } = this.outline.getBoundingClientRect();
    showTooltip(stop, left, bottom - 12);
    byId("spoken").textContent = stop.lines().join(". ");
  }

  /**
   * Ends a drawing.
   * @param {Target[]} stops
   */
  finish(stops) {
    this.stops = stops;
    if (document.activeElement === this.canvas) this.showFocus();
  }

  /** @param {MouseEvent} event */
  targetAt({ offsetX: x, offsetY: y }) {
    return this.targets.findLast((box) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height);
  }

  /**
   * Clears it for a new drawing, at the screen's resolution.
   * @returns {Box}
   */
  begin() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.textBaseline = "middle";
    this.targets = [];
    return { x: 0, y: 0, width, height };
  }

  /**
   * Fills a box, with a gap to its neighbours: a whole pixel if it has room, else a part of one.
   * @param {Box} box
   * @param {string} fill
   */
  fill({ x, y, width, height }, fill) {
    const [left, top] = [Math.round(x), Math.round(y)];
    this.context.fillStyle = fill;
    if (Math.min(width, height) < 4) this.context.fillRect(x, y, width * 0.9, Math.max(height * 0.9, height - 1));
    else this.context.fillRect(left, top, Math.round(x + width) - left - 1, Math.round(y + height) - top - 1);
  }

  /**
   * Writes the first of the texts that fits along the top of a box, else the start of the last.
   * @param {Box} box
   * @param {string[]} texts
   * @param {string} fill
   */
  caption(box, texts, fill) {
    if (box.width < 36 || box.height < 15) return;
    const excess = (/** @type {string} */ text) => this.context.measureText(text).width / (box.width - 9);
    let text = texts.find((text) => excess(text) <= 1) ?? texts[texts.length - 1];
    while (text.length > 1 && excess(text) > 1) {
      text = `${text.slice(0, Math.max(0, Math.floor(text.length / excess(text)) - 2))}…`;
    }
    this.context.fillStyle = fill;
    this.context.fillText(text, box.x + 4, box.y + Math.min(box.height / 2, 10));
  }
}
