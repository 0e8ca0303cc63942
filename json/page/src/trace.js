// The traces' processes, and their spans and objects, which are loaded a page at a time.
//
// A *ref* names a thing by its process, kind and id: `0c12` is call 12 of the first process, `0g12` the group that
// it began, `0f3` a frame and `0o7` an object.

import { resource } from "vktape/source.js";
import { partition } from "vktape/units.js";

/** In the order of their numbers in a tile. */
export const CLASSES = [
  ...["record", "submit", "wait", "create", "destroy", "memory", "other"],
  ...["recording", "label", "pass", "frame", "failed", "unfinished"],
];
export const FIRST_GROUP = CLASSES.indexOf("recording");
export const FRAME = CLASSES.indexOf("frame");

const CALLS_IN_PAGE = 128;
const OBJECTS_IN_PAGE = 64;
const PAGES_KEPT = 512;

/**
 * @typedef {{number: number, name: string, calls: number, groupRows: number}} Thread
 * @typedef {{kind: string, name: string, text: string, start: number, end: number}} Notice
 * @typedef {{call: string, class: string, calls: number, failed: number, total_ns: number, longest_ns: number,
 *   longest_call: number}} CommandTime
 * @typedef {object} Process
 * @property {number} index
 * @property {string} file
 * @property {string} program
 * @property {number} start
 * @property {number} end
 * @property {number} calls
 * @property {boolean} hasCrashed
 * @property {string | null} fatal
 * @property {[string, string][]} facts
 * @property {{commands: CommandTime[], threads: {thread: number, calls: number, working_ns: number, waiting_ns: number}[]}} statistics
 * @property {[string, string][]} names Each with its class.
 * @property {Thread[]} threads
 * @property {{numbers: number[], starts: number[], ends: number[], calls: number[], partial: number[]}} frames
 * @property {Notice[]} notices
 *
 * @typedef {object} Shape What is drawn, filtered and picked.
 * @property {string} ref
 * @property {Process} process
 * @property {number} name
 * @property {number} shown Its index in `CLASSES`.
 * @property {number} start
 * @property {number} end
 * @property {number} duration
 * @property {number | null} row
 *
 * @typedef {Shape & {outcome: string, thread: number | null, parent: string | null, frame: number | null}} Span
 * @typedef {{links: {kind: string, object: number, span: string}[], more: number}} Links
 * @typedef {{incoming: Links, outgoing: Links, args?: unknown, outputs?: unknown, result?: unknown, torn?: string,
 *   object?: number, calls?: number}} SpanEntry
 * @typedef {{handle: string, madeBy: string, destroyedBy: string | null, useCount: number, firstUses: string[],
 *   lastUses: string[]}} ObjectEntry
 * @typedef {{entries: Record<string, SpanEntry & ObjectEntry>, damage: string | null}} Page
 * @typedef {{fatal: string | null, verdict: string, lines: string[]}} Crash
 */

/** @param {string} ref */
export function parseRef(ref) {
  const [, process, kind, id] = /^(\d+)([cgfo])(\d{1,15})$/.exec(ref) ?? [];
  return { index: Number(process), kind, id: Number(id) };
}

/** @param {number} shown */
export const isGroup = (shown) => shown >= FIRST_GROUP && shown < FRAME;

/** @param {Pick<Shape, "process" | "name" | "shown" | "ref">} shape */
export function nameOf({ process, name, shown, ref }) {
  return shown === FRAME ? `Frame ${parseRef(ref).id}` : process.names[name][1];
}

/** @param {Thread} thread */
export const threadTitle = (thread) => `t${thread.number} ${thread.name}`.trim();

/** The span of the frame at this index. @param {Process} process @param {number} index @returns {Span} */
export function frameSpan(process, index) {
  const { numbers, starts, ends, partial } = process.frames;
  const [frame, start, end] = [numbers[index], starts[index], ends[index]];
  const place = { start, end, duration: end - start, row: 0, thread: null, parent: null, frame };
  const outcome = partial.includes(frame) ? "unfinished" : "finished";
  return { ref: `${process.index}f${frame}`, process, name: 0, shown: FRAME, outcome, ...place };
}

/** -1 if the process lacks it. @param {Process} process @param {number} number */
export function frameIndex({ frames: { numbers } }, number) {
  const index = partition(numbers.length, (at) => numbers[at] < number);
  return numbers[index] === number ? index : -1;
}

export class Trace {
  /** @type {Map<string, Span>} */
  #spans = new Map();
  /** @type {Map<string, {label: string, name: string}>} */
  objects = new Map();
  /** @type {Map<string, Promise<Page>>} */
  #pages = new Map();
  /** @type {Map<Process, Promise<Crash>>} */
  #crashes = new Map();

  /** @param {{rootLevel: number, processes: Process[]}} outline */
  constructor({ rootLevel, processes }) {
    this.rootLevel = rootLevel;
    this.processes = processes.map((process, index) => ({ ...process, index }));
    this.start = Math.min(...processes.map((process) => process.start));
    this.end = Math.max(this.start + 1, ...processes.map((process) => process.end));
  }

  /** A frame, or a span that a loaded page has referred to. @param {string | null} ref */
  known(ref) {
    const { index, kind, id } = parseRef(ref ?? "");
    const process = this.processes[index];
    if (kind !== "f" || !process) return this.#spans.get(ref ?? "");
    return frameIndex(process, id) < 0 ? undefined : frameSpan(process, frameIndex(process, id));
  }

  /** Loads a call, a group or an object, and what it refers to. @param {string} ref */
  async load(ref) {
    const { index, kind, id } = parseRef(ref);
    const process = this.processes[index];
    if (!process || kind === "f") return { entry: undefined, damage: null };
    const isObject = kind === "o";
    const path = `${isObject ? "objects" : "calls"}/${index}/${Math.floor(id / (isObject ? OBJECTS_IN_PAGE : CALLS_IN_PAGE))}`;
    const loading = this.#pages.get(path) ?? this.#fetch(process, path);
    this.#pages.delete(path);
    this.#pages.set(path, loading);
    if (this.#pages.size > PAGES_KEPT) this.#pages.delete(this.#pages.keys().next().value ?? "");
    const { entries, damage } = await loading;
    return { entry: /** @type {Page["entries"][string] | undefined} */ (entries[isObject ? id : kind + id]), damage };
  }

  /** @param {Process} process @param {string} path @returns {Promise<Page>} */
  async #fetch(process, path) {
    const page = (await (await resource(path))?.json()) ?? { entries: {}, spans: {}, objects: {}, damage: null };
    for (const [key, span] of Object.entries(page.spans)) {
      const ref = process.index + key;
      const isMarked = key.startsWith("c") && CLASSES.includes(span.outcome);
      const shown = CLASSES.indexOf(isMarked ? span.outcome : process.names[span.name][0]);
      const parent = span.parent && process.index + span.parent;
      this.#spans.set(ref, { ...span, ref, process, shown, parent, duration: span.end - span.start });
    }
    for (const [id, object] of Object.entries(page.objects)) this.objects.set(`${process.index}o${id}`, object);
    return page;
  }

  /** @param {Process} process */
  crash(process) {
    const report =
      this.#crashes.get(process) ?? resource(`crash/${process.index}`).then((response) => response?.json());
    this.#crashes.set(process, report);
    return /** @type {Promise<Crash>} */ (report);
  }
}
