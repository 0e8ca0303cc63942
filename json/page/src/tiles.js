// Loads and keeps the tiles of spans. `explorer/tiles.rs` says what is in one.

import { resource } from "vktape/source.js";
import { FRAME, isGroup } from "vktape/trace.js";

export const RECORD_WORDS = 10;
/** A time is its high word times this, plus its low word. */
export const HIGH = 2 ** 24;
const BINS = 1024;
const WIDEST_BIN_PIXELS = 2.5;
const BYTES_KEPT = 256 << 20;

/**
 * @typedef {import("vktape/trace.js").Process} Process
 * @typedef {import("vktape/trace.js").Shape & {count: number}} Record It stands for `count` spans.
 * @typedef {{tile: Tile, start: number, end: number}} Piece A tile, and the time for which it is drawn.
 */

/** @param {number} level */
const tileTime = (level) => BINS * 4 ** level;

export class Tile {
  /** Its records, once they are on the GPU. @type {WebGLBuffer | null} */
  buffer = null;
  /** The redraw that last needed it. */
  used = 0;

  /** @param {Process} process @param {ArrayBuffer} bytes */
  constructor(process, bytes) {
    this.process = process;
    this.isLeaf = new Uint32Array(bytes)[0] === 1;
    this.words = new Uint32Array(bytes, 4);
    this.floats = new Float32Array(bytes, 4);
    this.length = this.words.length / RECORD_WORDS;
  }

  /** @param {number} index */
  start(index) {
    return this.words[index * RECORD_WORDS] * HIGH + this.words[index * RECORD_WORDS + 1];
  }

  /** @param {number} index */
  end(index) {
    return this.words[index * RECORD_WORDS + 2] * HIGH + this.words[index * RECORD_WORDS + 3];
  }

  /** @param {number} index @returns {Record} */
  record(index) {
    const [at, { process }] = [index * RECORD_WORDS, this];
    const [name, packed, low, count] = this.words.subarray(at + 6, at + RECORD_WORDS);
    const [row, shown, id] = [packed & 255, (packed >> 8) & 255, (packed >>> 16) * 2 ** 32 + low];
    const ref = `${process.index}${shown === FRAME ? "f" : isGroup(shown) ? "g" : "c"}${id}`;
    return {
      ref,
      process,
      name,
      shown,
      row,
      count,
      start: this.start(index),
      end: this.end(index),
      duration: this.floats[at + 4],
    };
  }

  /** The records that touch this time and last at least `shortest`, in the order in which they are drawn.
   * @param {number} start @param {number} end */
  *during(start, end, shortest = 0) {
    for (let index = 0; index < this.length; index++) {
      const [from, to] = [this.start(index), this.end(index)];
      if (to >= start && from <= end && to - from >= shortest) yield this.record(index);
    }
  }
}

export class Tiles {
  /** @type {Map<string, Tile>} */
  #loaded = new Map();
  /** @type {Map<string, Promise<Tile>>} */
  #loading = new Map();
  #bytes = 0;
  #redraws = 0;
  #rootLevel;
  #watch;

  /** @param {number} rootLevel @param {(loading: Promise<unknown>) => void} watch Is told of each tile that is fetched. */
  constructor(rootLevel, watch) {
    this.#rootLevel = rootLevel;
    this.#watch = watch;
  }

  /** @param {Process} process @param {string} track @param {number} level @param {number} index */
  #get(process, track, level, index) {
    const path = `tile/${process.index}/${track}/${level}/${index}`;
    const known = this.#loaded.get(path) ?? this.#loading.get(path);
    if (known) return known;
    const loading = resource(path).then(async (response) => {
      const tile = new Tile(process, (await response?.arrayBuffer()) ?? Uint32Array.of(1).buffer);
      this.#loaded.set(path, tile);
      this.#loading.delete(path);
      this.#bytes += tile.words.byteLength;
      return tile;
    });
    this.#loading.set(path, loading);
    this.#watch(loading);
    return loading;
  }

  /** The few tiles that draw this time on so many pixels. A coarser one stands in for one that is being fetched.
   * @param {Process} process @param {string} track @param {[number, number]} view @param {number} pixels */
  cover(process, track, [from, to], pixels) {
    const finest = Math.floor(Math.log2((WIDEST_BIN_PIXELS * (to - from)) / pixels) / 2);
    /** @type {(level: number, index: number, coarser?: Tile) => Piece[]} */
    const visit = (level, index, coarser) => {
      const [start, end] = [index * tileTime(level), (index + 1) * tileTime(level)];
      if (end <= from || start > to) return [];
      const tile = this.#get(process, track, level, index);
      if (tile instanceof Promise) return coarser ? [{ tile: coarser, start, end }] : [];
      tile.used = this.#redraws;
      if (tile.isLeaf || level <= finest) return [{ tile, start, end }];
      return [0, 1, 2, 3].flatMap((part) => visit(level - 1, 4 * index + part, tile));
    };
    return visit(this.#rootLevel, 0);
  }

  /** Ends a redraw. Gives the tiles that it has dropped to make room. */
  sweep() {
    const oldestFirst = this.#bytes > BYTES_KEPT ? [...this.#loaded].sort((a, b) => a[1].used - b[1].used) : [];
    const dropped = oldestFirst.filter(([path, tile]) => {
      if (this.#bytes < BYTES_KEPT / 2 || tile.used === this.#redraws) return false;
      this.#bytes -= tile.words.byteLength;
      return this.#loaded.delete(path);
    });
    this.#redraws++;
    return dropped.map(([, tile]) => tile);
  }

  /** The GPU has lost its buffers. */
  forgetBuffers() {
    for (const tile of this.#loaded.values()) tile.buffer = null;
  }

  /** The longest calls that began in this time, longest first. Of close ones with one name, only one is found.
   * @param {Process} process @param {number} from @param {number} to */
  async longest(process, from, to) {
    /** @type {(level: number, index: number) => Promise<Record[]>} */
    const visit = async (level, index) => {
      const [start, end] = [Math.max(from, index * tileTime(level)), Math.min(to, (index + 1) * tileTime(level))];
      if (start >= end) return [];
      const tile = await this.#get(process, "all", level, index);
      if (!tile.isLeaf && tileTime(level) > to - from) {
        return (await Promise.all([0, 1, 2, 3].map((part) => visit(level - 1, 4 * index + part)))).flat();
      }
      return [...tile.during(start, end)].filter((own) => own.start >= start && own.start < end);
    };
    return (await visit(this.#rootLevel, 0)).sort((a, b) => b.duration - a.duration);
  }

  /** The nearest span of a track that is wanted and comes after `origin`, or before it if `direction` is -1.
   * @param {Process} process @param {string} track @param {Place} origin @param {number} direction
   * @param {(record: Record) => boolean} isWanted */
  next(process, track, origin, direction, isWanted) {
    /** @type {(level: number, index: number) => Promise<Record | undefined>} */
    const visit = async (level, index) => {
      const [start, end] = [index * tileTime(level), (index + 1) * tileTime(level)];
      const tile = await this.#get(process, track, level, index);
      const [from, to] = direction > 0 ? [Math.max(start, origin.start), end] : [start, Math.min(end, origin.start)];
      const records = [...tile.during(from, to)].filter(isWanted);
      if (tile.isLeaf)
        return nearest(
          records.filter((own) => own.start >= start),
          origin,
          direction,
        );
      for (const part of direction > 0 ? [0, 1, 2, 3] : [3, 2, 1, 0]) {
        const [first, last] = [part, part + 1].map((quarter) => start + quarter * tileTime(level - 1));
        const mayHave = last > from && first <= to && records.some((own) => own.end >= first && own.start < last);
        const found = mayHave && (await visit(level - 1, 4 * index + part));
        if (found) return found;
      }
      return undefined;
    };
    return visit(this.#rootLevel, 0);
  }
}

/** @typedef {{start: number, ref: string}} Place */

/** @param {Place} a @param {Place} b */
const order = (a, b) =>
  a.start - b.start || a.ref.length - b.ref.length || Number(a.ref > b.ref) - Number(a.ref < b.ref);

/** @param {Record[]} records @param {Place} origin @param {number} direction @returns {Record | undefined} */
export function nearest(records, origin, direction) {
  return records.filter((own) => direction * order(own, origin) > 0).sort((a, b) => direction * order(a, b))[0];
}
