// The strip of frame times: a bar for each frame, or for the longest of those that share a pixel.

import { cleared, drag, find, make, part, styled } from "vktape/dom.js";
import { showTip } from "vktape/pointer.js";
import { frameSpan, nameOf } from "vktape/trace.js";
import { clamp, count, duration, partition } from "vktape/units.js";

const WIDEST_BAR = 48;

export class Strip {
  #canvas = find("strip", HTMLCanvasElement);
  #app;
  /** @type {import("vktape/trace.js").Process | undefined} */
  #process;
  #width = 0;
  /** The frame that each bar shows. @type {number[]} */
  #bars = [];
  #median = 0;
  #tallest = 0;

  /** @param {import("vktape/app.js").App} app */
  constructor(app) {
    this.#app = app;
    part("frames").hidden = app.trace.processes.every((own) => own.frames.numbers.length < 2);
    this.#canvas.onpointerleave = () => showTip();
    this.#canvas.onpointermove = (event) => {
      const span = this.#spanAt(event);
      showTip(event, span && make("b", {}, nameOf(span)), span && ` ${duration(span.duration)}`);
    };
    this.#canvas.onpointerdown = (down) => {
      const first = this.#spanAt(down);
      /** @param {PointerEvent} event */
      const stretch = (event) => {
        const last = this.#spanAt(event);
        if (first && last) app.zoomTo(Math.min(first.start, last.start), Math.max(first.end, last.end));
      };
      drag(down, stretch, (hasMoved) => hasMoved || (first && app.select(first.ref, "zoom")));
    };
  }

  get #barWidth() {
    return Math.min(WIDEST_BAR, this.#width / this.#bars.length);
  }

  /** @param {PointerEvent} event */
  #spanAt({ clientX }) {
    const bar = Math.floor((clientX - this.#canvas.getBoundingClientRect().left) / this.#barWidth);
    return this.#process && this.#bars.length
      ? frameSpan(this.#process, this.#bars[clamp(bar, 0, this.#bars.length - 1)])
      : undefined;
  }

  /** The only work that grows with the number of frames. @param {import("vktape/trace.js").Process} process @param {number} width */
  #measure(process, width) {
    const { starts, ends } = process.frames;
    const times = Float64Array.from(starts, (start, index) => ends[index] - start);
    const bars = Math.min(times.length, Math.floor(width));
    this.#bars = [];
    for (const [index, time] of times.entries()) {
      const bar = Math.floor((index * bars) / times.length);
      if (!(time <= times[this.#bars[bar]])) this.#bars[bar] = index;
    }
    times.sort();
    [this.#process, this.#width, this.#median] = [
      process,
      width,
      times[Math.max(0, Math.ceil(times.length / 2) - 1)] ?? 0,
    ];
    this.#tallest = Math.min(times.at(-1) ?? 0, 3.5 * this.#median) || 1;
    const figures = styled(
      "faint",
      `${count(times.length - process.frames.partial.length)} · median ${duration(this.#median)}`,
    );
    part("frames-title").replaceChildren(make("div", {}, "Frame times"), figures);
  }

  draw() {
    const [{ selected, trace, palette, view }, { clientWidth: width, clientHeight: height }] = [
      this.#app,
      this.#canvas,
    ];
    const busiest = trace.processes.reduce((a, b) => (b.frames.numbers.length > a.frames.numbers.length ? b : a));
    const process = selected?.process ?? busiest;
    if (width === 0) return;
    if (process !== this.#process || width !== this.#width) this.#measure(process, width);
    const [pen, { starts, ends, numbers }, step] = [
      cleared(this.#canvas, width, height),
      process.frames,
      this.#barWidth,
    ];
    const tall = (/** @type {number} */ time) => clamp((time / this.#tallest) * (height - 6), 1, height - 6);
    const shown = [
      partition(ends.length, (at) => ends[at] < view[0]),
      partition(starts.length, (at) => starts[at] <= view[1]),
    ];
    const [left, right] = shown.map((index) => (index / starts.length) * this.#bars.length * step);
    pen.fillStyle = palette.theme("hover");
    pen.fillRect(left - 1, 0, right - left + 1, height);
    const [slow, usual, chosen] = [palette.ofClass("wait"), palette.ofClass("record"), palette.theme("text")];
    for (const [bar, index] of this.#bars.entries()) {
      const time = ends[index] - starts[index];
      pen.fillStyle = numbers[index] === selected?.frame ? chosen : time > 2 * this.#median ? slow : usual;
      pen.globalAlpha = (bar + 1) * step > left && bar * step < right ? 1 : 0.5;
      const [x0, x1] = [Math.floor(bar * step), Math.floor((bar + 1) * step)];
      pen.fillRect(x0, height - tall(time), x1 - x0 - (step > 3 ? 1 : 0), tall(time));
    }
    pen.globalAlpha = 0.4;
    pen.fillStyle = chosen;
    pen.fillRect(0, Math.round(height - tall(this.#median)), this.#bars.length * step, 1);
  }
}
