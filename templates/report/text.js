// Elements, and figures as people read them. Names reach the page only as text.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
export function button(className, text, action) {
  const made = element("button", className, text);
  made.onclick = action;
  return made;
}

const grouped = new Intl.NumberFormat("en");

/** @param {number} number */
export function count(number) {
  return grouped.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${value.toFixed(unit === 0 ? 0 : 1)} ${units[unit]}`;
}

/** @param {number} size */
export function bytes(size) {
  return scaled(size, 1024, ["B", "KiB", "MiB", "GiB"]);
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/**
 * @param {number} difference
 * @param {(figure: number) => string} show
 */
export function signed(difference, show) {
  return difference === 0 ? "0" : (difference > 0 ? "+" : "−") + show(Math.abs(difference));
}

/**
 * The share of lines that ran. It is rounded down, so that only all is 100%.
 * @param {{ran: number, unused: number}} share
 */
export function coverage({ ran, unused }) {
  return ran + unused === 0 ? "unknown" : percent(Math.floor((1000 * ran) / (ran + unused)), 1000);
}
