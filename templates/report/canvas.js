// What drawing the treemap and the flame graph have in common: colours, text that fits, and the pointer.
import { byId, element } from "./model.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {Box & {lines: () => string[], click: () => void}} Target */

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

/** A canvas whose shapes have a tooltip and can be clicked. */
export class Chart {
  /** @param {string} id */
  constructor(id) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    /** @type {Target[]} Later ones lie on top. */
    this.targets = [];
    const tooltip = byId("tooltip");
    this.canvas.onclick = (event) => this.targetAt(event)?.click();
    this.canvas.onpointerleave = () => (tooltip.hidden = true);
    this.canvas.onpointermove = (event) => {
      const [heading, ...rest] = this.targetAt(event)?.lines() ?? [];
      tooltip.hidden = heading === undefined;
      tooltip.replaceChildren(element("b", "", heading?.slice(0, 600) ?? ""), ...rest.map((line) => element("div", "", line)));
      const below = event.clientY + 16 + tooltip.offsetHeight < innerHeight;
      tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
      tooltip.style.top = `${below ? event.clientY + 16 : event.clientY - tooltip.offsetHeight - 8}px`;
    };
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
