// All that the user has chosen. It is small, it is the only thing that the controls change, and the URL holds it.

import { CLASSES, FRAME, isGroup } from "vktape/trace.js";
import { clamp } from "vktape/units.js";

export const DIRECTIONS = ["incoming", "outgoing", "both"];
export const DEEPEST_FOCUS = 8;

/**
 * @typedef {[number, number]} Range
 * @typedef {object} State
 * @property {Range | null} view The time on screen, if not all.
 * @property {number} scroll
 * @property {string} select The ref of a span.
 * @property {string} object The ref of the object that the panel shows in place of that span.
 * @property {string[]} hide Classes.
 * @property {string} name
 * @property {number} shortest
 * @property {Range | null} time
 * @property {string[]} collapse Processes such as `0`, and threads such as `0t2`.
 * @property {string} focus One of `DIRECTIONS`, or nothing.
 * @property {number} depth
 * @property {string} tab `none` closes the panel.
 * @property {string} theme The system's if it is empty.
 */

/** @param {string} hash @returns {State} */
export function fromHash(hash) {
  const given = new URLSearchParams(hash.slice(1));
  /** @param {string} key */
  const text = (key) => given.get(key) ?? "";
  /** @param {string} key */
  const list = (key) => text(key).split(",").filter(Boolean);
  /** @param {string} key @param {string[]} choices */
  const choice = (key, choices) => choices.find((own) => own === text(key)) ?? "";
  /** @param {string} key */
  const size = (key) => clamp(Number(text(key)) || 0, 0, LATEST);
  /** @param {string} key @returns {Range | null} */
  const range = (key) => {
    const [start, end] = list(key).map((own) => clamp(Number(own), -LATEST, LATEST));
    return start <= end ? [start, end] : null;
  };
  return {
    view: range("view"),
    scroll: size("scroll"),
    select: text("select"),
    object: text("object"),
    hide: list("hide").filter((own) => CLASSES.includes(own)),
    name: text("name"),
    shortest: size("shortest"),
    time: range("time"),
    collapse: list("collapse"),
    focus: choice("focus", DIRECTIONS),
    depth: clamp(Math.round(size("depth")) || 2, 1, DEEPEST_FOCUS),
    tab: choice("tab", ["selection", "summary", "crash", "none"]) || "summary",
    theme: choice("theme", ["light", "dark"]),
  };
}

/** No time in a tile is later. */
export const LATEST = 2 ** 52;

/** @param {State} state */
export function toHash(state) {
  const plain = new Map(Object.entries(fromHash("")));
  const chosen = Object.entries({ ...state, view: state.view?.map((time) => Math.round(time * 100) / 100) })
    .map(([key, value]) => [key, String(value ?? "")])
    .filter(([key, value]) => value !== String(plain.get(key) ?? ""));
  return `#${new URLSearchParams(chosen).toString().replaceAll("%2C", ",")}`;
}

/** @param {string[]} list @param {string} item */
export const toggled = (list, item) => (list.includes(item) ? list.filter((own) => own !== item) : [...list, item]);

/** Whether a name has one of the words in it, in any case. `*` stands for any text. @param {string} words */
export function matcher(words) {
  const patterns = words
    .toLowerCase()
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean)
    .map((word) => word.split("*"));
  /** @param {string} name @param {string[]} parts */
  const has = (name, parts) => {
    let from = 0;
    return parts.every((own) => {
      const at = name.indexOf(own, from);
      from = at + own.length;
      return at >= 0;
    });
  };
  return (/** @type {string} */ name) => !patterns.length || patterns.some((parts) => has(name.toLowerCase(), parts));
}

/** Whether the filters let a shape be seen. The vertex shader has the same rule. A group whose name does not match
 * stays, dimmed, as the setting of the calls that do.
 * @param {State} state @param {Omit<import("vktape/trace.js").Shape, "ref">} shape @param {boolean} hasName */
export function passes({ hide, shortest, time }, { shown, duration, start, end }, hasName) {
  if (hide.includes(CLASSES[shown])) return false;
  const isInTime = !time || (end >= time[0] && start <= time[1]);
  return shown === FRAME || (isInTime && Math.fround(duration) >= Math.fround(shortest) && (hasName || isGroup(shown)));
}
