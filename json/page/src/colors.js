// The colour of each name and class in a theme.

import { matcher } from "vktape/state.js";
import { CLASSES, FIRST_GROUP, FRAME } from "vktape/trace.js";

/** @typedef {number[]} Color Red, green and blue, up to 255. */

/** Hue, saturation, and lightness in the dark and in the light theme. @type {Record<string, number[]>} */
const SHADES = {
  record: [216, 62, 62, 66],
  submit: [156, 55, 52, 52],
  wait: [40, 74, 58, 60],
  create: [264, 68, 73, 74],
  destroy: [325, 52, 68, 72],
  memory: [88, 45, 56, 56],
  other: [218, 11, 58, 68],
  recording: [220, 28, 35, 84],
  label: [290, 36, 36, 82],
  pass: [184, 40, 27, 78],
  frame: [220, 14, 23, 90],
  failed: [18, 92, 60, 60],
  unfinished: [352, 88, 63, 63],
};
/** Draws, dispatches and ray traces stand out from the commands that set their state. */
const ACTION = [190, 82, 62, 52];

/** @param {number[]} shade @param {boolean} isDark @returns {Color} */
function rgb([hue, saturation, dark, light], isDark) {
  const lightness = (isDark ? dark : light) / 100;
  const reach = (saturation / 100) * Math.min(lightness, 1 - lightness);
  return [0, 8, 4].map((turn) => {
    const place = (turn + hue / 30) % 12;
    return Math.round(255 * (lightness - reach * Math.max(-1, Math.min(place - 3, 9 - place, 1))));
  });
}

/** @param {string} kind @param {string} name */
function shadeOf(kind, name) {
  let hash = 0;
  for (const character of name) hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193) >>> 0;
  const [hue, saturation, dark, light] = SHADES[kind];
  if (kind === "label") return [hash % 360, saturation, dark, light];
  if (CLASSES.indexOf(kind) >= FIRST_GROUP) return SHADES[kind];
  if (/^vkCmd(Draw|Dispatch|TraceRays|ExecuteGenerated)/.test(name)) return ACTION;
  // Neighbours of one class can be told apart.
  const step = ((hash >>> 8) % 5) * 2.5 - 5;
  return [hue, saturation, dark + step, light + step];
}

/** @param {ArrayLike<number>} color */
export const css = (color) => `rgb(${color[0]} ${color[1]} ${color[2]})`;

export class Palette {
  /** @param {import("vktape/trace.js").Process[]} processes @param {boolean} isDark @param {string} nameFilter */
  constructor(processes, isDark, nameFilter) {
    const [style, matches] = [getComputedStyle(document.documentElement), matcher(nameFilter)];
    /** One of the style sheet's colours. @param {string} name */
    this.theme = (name) => style.getPropertyValue(`--${name}`);
    this.back = [1, 3, 5].map((at) => Number.parseInt(this.theme("back").slice(at, at + 2), 16));
    this.classes = CLASSES.map((kind) => rgb(SHADES[kind], isDark));
    /** For each process, four bytes for each name: its colour, and 255 if it matches the filter. */
    this.names = processes.map(({ names }) => {
      return Uint8Array.from(
        names.flatMap(([kind, name]) => [...rgb(shadeOf(kind, name), isDark), matches(name) ? 255 : 0]),
      );
    });
  }

  /** @param {Pick<import("vktape/trace.js").Shape, "process" | "name">} shape */
  hasName({ process, name }) {
    return this.names[process.index][4 * name + 3] > 0;
  }

  /** @param {Pick<import("vktape/trace.js").Shape, "process" | "name" | "shown">} shape @returns {ArrayLike<number>} */
  of({ process, name, shown }) {
    return shown > FRAME ? this.classes[shown] : this.names[process.index].subarray(4 * name, 4 * name + 3);
  }

  /** @param {string} kind */
  ofClass(kind) {
    return css(this.classes[CLASSES.indexOf(kind)]);
  }

  /** @param {string} kind */
  ofLink(kind) {
    return this.ofClass({ submit: "submit", signal: "wait", destroy: "destroy" }[kind] ?? "create");
  }
}

/** The colour of text on this one. @param {ArrayLike<number>} color */
export const ink = (color) => (0.3 * color[0] + 0.59 * color[1] + 0.11 * color[2] > 112 ? "#0e1218" : "#e6eaf0");
