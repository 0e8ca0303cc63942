// Times and counts as people read and type them. Times are in nanoseconds.

/** @type {[string, number][]} */
const UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];

/** @param {number} time */
const unitFor = (time) => UNITS.find(([, size]) => Math.abs(time) >= size) ?? ["ns", 1];

/** To four digits or so. @param {number} time */
export function duration(time) {
  const [unit, size] = unitFor(time);
  return `${Number((time / size).toPrecision(4))} ${unit}`;
}

/** With enough digits to tell times that lie `step` apart. @param {number} time */
export function moment(time, step = 1) {
  const [unit, size] = unitFor(time);
  const digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  return time === 0 ? "0" : `${(time / size).toFixed(digits)} ${unit}`;
}

/** A bare number is in `bare`. Gives NaN for what is not a time. @param {string} text @param {string} bare */
export function parseTime(text, bare) {
  const [, number, given] = /^\s*(\d+\.?\d*|\.\d+)\s*([a-zµμ]*)\s*$/.exec(text) ?? [];
  const unit = (given || bare).replace(/^[uμ]/, "µ");
  return Math.round(Number(number) * (UNITS.find(([own]) => own === unit)?.[1] ?? NaN));
}

/** @param {number} number @param {string} [noun] */
export function count(number, noun) {
  return number.toLocaleString("en") + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
}

/** The first index below `length` of which `isBefore` does not hold.
 * @param {number} length @param {(index: number) => boolean} isBefore */
export function partition(length, isBefore) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
