// Holds the state, works out what follows from it, and redraws.

import { Palette } from "vktape/colors.js";
import { find, make, part } from "vktape/dom.js";
import { follow } from "vktape/focus.js";
import { Gpu } from "vktape/gpu.js";
import { Layout, RULER, rowPlace } from "vktape/layout.js";
import { drawOverlay } from "vktape/overlay.js";
import { fromHash, LATEST, passes, toHash } from "vktape/state.js";
import { nearest, Tiles } from "vktape/tiles.js";
import { FRAME, isGroup } from "vktape/trace.js";
import { clamp } from "vktape/units.js";

/** The closest zoom, in nanoseconds across the screen. */
const CLOSEST = 100;
/** A click this many pixels beside a span picks it. */
const SLACK = 3;
/** Browsers limit how often the URL may change. */
const URL_DELAY_MS = 150;

/**
 * @typedef {import("vktape/state.js").State} State
 * @typedef {import("vktape/trace.js").Span} Span
 * @typedef {import("vktape/trace.js").Shape} Shape
 * @typedef {import("vktape/layout.js").Track} Track
 * @typedef {{track: Track, pieces: import("vktape/tiles.js").Piece[]}} Drawn
 * @typedef {{left: number, right: number, top: number, height: number}} Box
 * @typedef {{track: Track, record: import("vktape/tiles.js").Record}} Hit
 */

/** Shows a message once, above the timeline. @param {string} text */
export function warn(text) {
  const alerts = part("alerts");
  if (![...alerts.children].some((own) => own.textContent === text)) alerts.append(make("div", {}, text));
}

export class App {
  state = fromHash(location.hash);
  width = 1;
  height = 1;
  /** @type {Span | undefined} */
  selected;
  /** The selection's links, or those in focus. @type {import("vktape/focus.js").Web} */
  web = { spans: [], arrows: [], isCut: false };
  /** @type {Hit | undefined} */
  hovered;
  /** Each is told what has changed: keys of the state, `selected`, or `drawn`. @type {((changed: Set<string>) => void)[]} */
  listeners = [];
  /** How many redraws, loads and changes of the URL are under way. */
  pending = 0;
  /** @type {Drawn[]} */
  #drawn = [];
  #isDrawDue = false;
  #isUrlDue = false;
  #canvas = find("spans", HTMLCanvasElement);
  #systemTheme = matchMedia("(prefers-color-scheme: light)");

  /** @param {import("vktape/trace.js").Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.gpu = new Gpu(this.#canvas);
    this.tiles = new Tiles(trace.rootLevel, (loading) => this.watch(loading.then(() => this.redraw())));
    this.layout = new Layout(trace.processes, this.state.collapse);
    this.palette = this.#paint();
    this.#systemTheme.onchange = () => this.update({ theme: this.state.theme });
    addEventListener("hashchange", () => this.update(fromHash(location.hash)));
    this.#canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.#canvas.addEventListener("webglcontextrestored", () => {
      this.gpu = new Gpu(this.#canvas);
      this.tiles.forgetBuffers();
      this.redraw();
    });
  }

  get isDark() {
    return this.state.theme ? this.state.theme === "dark" : !this.#systemTheme.matches;
  }

  #paint() {
    document.documentElement.dataset.theme = this.isDark ? "dark" : "light";
    return new Palette(this.trace.processes, this.isDark, this.state.name);
  }

  get isFocused() {
    return Boolean(this.state.focus && this.selected);
  }

  /** The time on screen. @returns {[number, number]} */
  get view() {
    const margin = (this.trace.end - this.trace.start) / 100;
    const hasCrash = this.trace.processes.some((own) => own.hasCrashed);
    const [first, last] = [this.trace.start - margin, this.trace.end + (hasCrash ? 10 : 1) * margin];
    const [start, end] = this.state.view ?? [first, last];
    const length = Math.max(CLOSEST, Math.min(end - start, 1.25 * (last - first)));
    const from = clamp((start + end - length) / 2, this.trace.start - length / 2, this.trace.end - length / 2);
    return [from, from + length];
  }

  /** Far off the screen it is cut short. @param {number} time */
  x(time) {
    const [start, end] = this.view;
    return clamp(((time - start) / (end - start)) * this.width, -2 * this.width, 3 * this.width);
  }

  /** @param {number} x */
  timeAt(x) {
    const [start, end] = this.view;
    return start + (x / this.width) * (end - start);
  }

  /** Where a place in the layout is on the canvas. @param {number} top */
  y(top) {
    return top - this.state.scroll + RULER;
  }

  /** An unfinished call is drawn as going on. @param {Shape | Span} shape @returns {Shape} */
  #asDrawn(shape) {
    return "outcome" in shape && shape.outcome === "unfinished" && shape.shown > FRAME
      ? { ...shape, end: LATEST }
      : shape;
  }

  /** @param {Track} track @param {Shape} shape @returns {Box} */
  box(track, shape) {
    const [left, [top, height]] = [Math.floor(this.x(shape.start)), rowPlace(track, shape.row ?? 0)];
    return { left, right: Math.max(left + 1, Math.floor(this.x(this.#asDrawn(shape).end))), top: this.y(top), height };
  }

  /** @param {Shape} shape */
  passes(shape) {
    return passes(this.state, this.#asDrawn(shape), this.palette.hasName(shape));
  }

  /** Where a span is seen: as itself, as the group that it folds into, or only as a time on a track. @param {Span} span */
  place(span) {
    const fold = this.layout.fold(span, this.trace, (own) => this.passes(own));
    return { ...fold, box: this.box(fold.track, fold.span ?? { ...span, row: 0 }) };
  }

  /** What is drawn at this point of the canvas, or right beside it. @param {number} x @param {number} y @returns {Hit | undefined} */
  pick(x, y) {
    const [start, end] = [this.timeAt(x - SLACK - 1), this.timeAt(x + SLACK + 1)];
    let [best, least] = [/** @type {Hit | undefined} */ (undefined), SLACK];
    for (const { track, pieces } of this.#drawn.filter(
      ({ track }) => y >= this.y(track.top) && y < this.y(track.top + track.height),
    )) {
      for (const { tile } of pieces.filter((piece) => piece.end >= start && piece.start <= end)) {
        for (const record of tile.during(start, end)) {
          const { left, right, top, height } = this.box(track, record);
          const distance = Math.max(0, left - Math.floor(x), Math.floor(x) + 1 - right);
          if (height > 0 && y >= top && y <= top + height && distance <= least && this.passes(record)) {
            [best, least] = [{ track, record }, distance];
          }
        }
      }
    }
    return best;
  }

  /** Counts work as pending, and shows its failure. @param {Promise<unknown>} work */
  watch(work) {
    this.pending++;
    work.catch((error) => warn(error.message)).finally(() => this.pending--);
  }

  /** @param {Partial<State>} changes */
  update(changes) {
    const changed = new Set(Object.keys(changes));
    this.state = { ...this.state, ...changes };
    if (changed.has("collapse")) this.layout = new Layout(this.trace.processes, this.state.collapse);
    if (changed.has("theme") || changed.has("name")) this.palette = this.#paint();
    if (["select", "focus", "depth"].some((key) => changed.has(key))) this.watch(this.#loadSelection());
    this.hovered = undefined;
    this.#tell(changed);
    if (this.#isUrlDue) return;
    this.#isUrlDue = true;
    const later = new Promise((resolve) => setTimeout(resolve, URL_DELAY_MS));
    this.watch(
      later.then(() => {
        this.#isUrlDue = false;
        history.replaceState(null, "", toHash(this.state));
      }),
    );
  }

  /** @param {Set<string>} changed */
  #tell(changed) {
    for (const listener of this.listeners) listener(changed);
    if (!changed.has("drawn")) this.redraw();
  }

  async #loadSelection() {
    const { select, focus, depth } = this.state;
    [this.selected, this.web] = [this.trace.known(select), { spans: [], arrows: [], isCut: false }];
    await this.trace.load(select);
    const span = this.trace.known(select);
    const web = span ? await follow(this.trace, span, focus || "both", focus ? depth : 1) : this.web;
    if (select !== this.state.select || focus !== this.state.focus || depth !== this.state.depth) return;
    [this.selected, this.web] = [span, web];
    this.#tell(new Set(["selected"]));
  }

  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    this.watch(new Promise(requestAnimationFrame).then(() => this.#draw()));
  }

  #draw() {
    this.#isDrawDue = false;
    const [scroller, top] = [part("scroller"), this.state.scroll];
    this.width = Math.max(1, scroller.clientWidth - part("ruler").offsetLeft);
    this.height = part("stage").clientHeight;
    this.#drawn = this.layout.between(top, top + this.height - RULER).map((track) => {
      return { track, pieces: this.tiles.cover(track.process, track.tiles, this.view, this.width) };
    });
    this.gpu.draw(this, this.#drawn);
    drawOverlay(find("overlay", HTMLCanvasElement), this, this.#drawn);
    this.gpu.release(this.tiles.sweep());
    this.#tell(new Set(["drawn"]));
  }

  /** Whether the latest redraw had a tile for every track on screen. */
  get hasPicture() {
    return this.#drawn.length > 0 && this.#drawn.every(({ pieces }) => pieces.length > 0);
  }

  /** Shows this time, with a little room around it. @param {number} start @param {number} end */
  zoomTo(start, end, room = 0.03) {
    this.update({ view: [start - (end - start) * room, end + (end - start) * room] });
  }

  /** Makes the time on screen longer by a factor, around this pixel. @param {number} factor @param {number} x */
  zoom(factor, x) {
    const [[start, end], fixed] = [this.view, this.timeAt(x)];
    const scale = clamp(
      factor,
      CLOSEST / (end - start),
      Math.max(1, (1.25 * (this.trace.end - this.trace.start)) / (end - start)),
    );
    this.update({ view: [fixed - (fixed - start) * scale, fixed + (end - fixed) * scale] });
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.update({ view: [this.timeAt(pixels), this.timeAt(this.width + pixels)] });
  }

  /** `pan` brings it on screen if it is not, and `zoom` fits the screen to it.
   * @param {string} ref @param {"pan" | "zoom"} [how] @param {Partial<State>} [more] */
  select(ref, how, more) {
    const tab = this.state.tab === "none" ? "none" : ref ? "selection" : "summary";
    this.update({ select: ref, object: "", tab, ...more });
    if (how) this.watch(this.trace.load(ref).then(() => this.state.select === ref && this.reveal(how)));
  }

  /** @param {"pan" | "zoom"} how */
  reveal(how) {
    const span = this.trace.known(this.state.select);
    if (!span) return;
    const [{ track }, [start, end], { scroll }] = [this.place(span), this.view, this.state];
    const bottom = track.top + track.height - (this.height - RULER);
    if (span.shown !== FRAME) this.update({ scroll: Math.max(0, Math.min(track.top, Math.max(scroll, bottom))) });
    if (how === "zoom") this.zoomTo(span.start, span.end, span.shown === FRAME ? 0.03 : isGroup(span.shown) ? 0.1 : 1);
    else if (span.end < start || span.start > end) this.pan(((span.start - start) / (end - start) - 0.4) * this.width);
  }

  /** Selects the next span that passes the filters, in the selection's row or else on any thread.
   * @param {number} direction @param {boolean} staysInRow */
  step(direction, staysInRow) {
    const { selected } = this;
    const origin = selected ?? { start: this.view[direction > 0 ? 0 : 1], ref: "" };
    /** @type {(own: Shape) => boolean} */
    const isWanted = (own) => this.passes(own) && (staysInRow ? own.row === selected?.row : this.palette.hasName(own));
    /** @type {(process: import("vktape/trace.js").Process) => string[]} */
    const tracks = (process) => {
      if (staysInRow) return process === selected?.process ? [String(selected.thread ?? "frames")] : [];
      return ["all", ...process.threads.filter((own) => own.groupRows > 0).map((own) => String(own.number))];
    };
    /** @param {import("vktape/tiles.js").Place} from */
    const search = async (from) => {
      const searches = this.trace.processes.flatMap((own) =>
        tracks(own).map((track) => this.tiles.next(own, track, from, direction, isWanted)),
      );
      return nearest(
        (await Promise.all(searches)).flatMap((found) => found ?? []),
        from,
        direction,
      );
    };
    const wrapped = () => (staysInRow ? undefined : search({ start: direction > 0 ? -1 : LATEST, ref: "" }));
    this.watch(
      search(origin)
        .then((found) => found ?? wrapped())
        .then((found) => found && this.select(found.ref, "pan")),
    );
  }
}
