// Where the tracks lie, and where on them a span is seen.

import { FRAME, isGroup, threadTitle } from "vktape/trace.js";
import { partition } from "vktape/units.js";

export const RULER = 24;
const GROUP_ROW = 17;
const CALL_ROW = 21;
const MARGIN = 3;

/**
 * @typedef {import("vktape/trace.js").Process} Process
 * @typedef {object} Track
 * @property {Process} process
 * @property {string} tiles `frames` for the process's own track, `all` for its threads in one, or a thread's number.
 * @property {string} key What collapses it.
 * @property {string} title
 * @property {number} calls
 * @property {boolean} isCollapsed
 * @property {number} top
 * @property {number} height
 * @property {number} groupRows
 */

/** The top and the height of a row of a track. Calls are in row 0, below the groups.
 * @param {Track} track @param {number} row @returns {[number, number]} */
export function rowPlace(track, row) {
  const top = track.top + MARGIN;
  if (row === 0) return [top + track.groupRows * GROUP_ROW, CALL_ROW - 1];
  return [top + (row - 1) * GROUP_ROW, row <= track.groupRows ? GROUP_ROW - 1 : 0];
}

export class Layout {
  /** @type {Track[]} */
  tracks = [];
  height = 0;
  /** @type {Map<string, Track>} */
  #byTiles = new Map();

  /** @param {Process[]} processes @param {string[]} collapse */
  constructor(processes, collapse) {
    const collapsed = new Set(collapse);
    for (const process of processes) {
      /** @type {(tiles: string, key: string, title: string, calls: number, rows?: number) => void} */
      const add = (tiles, key, title, calls, rows = 0) => {
        const isCollapsed = collapsed.has(key);
        const groupRows = isCollapsed ? 0 : rows;
        const height = groupRows * GROUP_ROW + CALL_ROW + 2 * MARGIN;
        const track = { process, tiles, key, title, calls, isCollapsed, top: this.height, height, groupRows };
        this.tracks.push(track);
        this.#byTiles.set(`${process.index}/${tiles}`, track);
        this.height += height;
      };
      const key = String(process.index);
      add("frames", key, process.program.split("/").at(-1) || process.file, process.calls);
      if (collapsed.has(key)) add("all", key, "all threads", process.calls);
      for (const thread of collapsed.has(key) ? [] : process.threads) {
        add(String(thread.number), `${key}t${thread.number}`, threadTitle(thread), thread.calls, thread.groupRows);
      }
    }
  }

  /** The tracks that reach into this stretch. @param {number} top @param {number} bottom */
  between(top, bottom) {
    const { tracks } = this;
    const first = partition(tracks.length, (at) => tracks[at].top + tracks[at].height <= top);
    return tracks.slice(
      first,
      partition(tracks.length, (at) => tracks[at].top <= bottom),
    );
  }

  /** @param {Process} process @param {string | number | null} tiles */
  track(process, tiles) {
    return (
      this.#byTiles.get(`${process.index}/${tiles ?? "frames"}`) ??
      /** @type {Track} */ (this.#byTiles.get(`${process.index}/all`))
    );
  }

  /** A hidden span folds into its nearest ancestor that is not: a group, else its thread, else its process.
   * @param {import("vktape/trace.js").Span} span
   * @param {import("vktape/trace.js").Trace} trace
   * @param {(span: import("vktape/trace.js").Span) => boolean} passes
   * @returns {{track: Track, span: import("vktape/trace.js").Span | null}} */
  fold(span, trace, passes) {
    const track = this.track(span.process, span.thread);
    if (span.shown === FRAME) return { track, span: passes(span) ? span : null };
    for (let own = trace.known(span.ref); own && own.shown !== FRAME; own = trace.known(own.parent)) {
      const home = this.track(own.process, own.thread);
      const hasRoom = isGroup(own.shown) ? !home.isCollapsed && own.row !== null : home.tiles !== "all";
      if (hasRoom && passes(own)) return { track: home, span: own };
    }
    return { track, span: null };
  }
}
