// Draws what lies over the spans: the ruler, names, marks, the selection and its links.

import { css, ink } from "vktape/colors.js";
import { cleared } from "vktape/dom.js";
import { RULER, rowPlace } from "vktape/layout.js";
import { FRAME, nameOf } from "vktape/trace.js";
import { clamp, duration, moment, partition } from "vktape/units.js";

const NARROWEST_NAMED = 26;
const TICK_PIXELS = 120;

/**
 * @typedef {import("vktape/app.js").App} App
 * @typedef {import("vktape/app.js").Box} Box
 * @typedef {CanvasRenderingContext2D} Pen
 */

/** @param {HTMLCanvasElement} canvas @param {App} app @param {import("vktape/app.js").Drawn[]} drawn */
export function drawOverlay(canvas, app, drawn) {
  const pen = cleared(canvas, app.width, app.height);
  ruler(pen, app);
  timeFilter(pen, app);
  pen.rect(0, RULER, app.width, app.height);
  pen.clip();
  for (const own of drawn) names(pen, app, own);
  for (const process of new Set(drawn.map(({ track }) => track.process))) notices(pen, app, process);
  if (app.isFocused) focused(pen, app);
  for (const arrow of app.web.arrows) link(pen, app, arrow);
  if (app.hovered) outline(pen, app.box(app.hovered.track, app.hovered.record), app.palette.theme("faint"), 1);
  if (app.selected) {
    const { box, span } = app.place(app.selected);
    pen.setLineDash(span?.ref === app.selected.ref ? [] : [4, 3]);
    outline(pen, box, app.palette.theme("text"), 2);
  }
}

/** @param {Pen} pen @param {App} app */
function ruler(pen, app) {
  const [[start, end], { theme }] = [app.view, app.palette];
  const least = Math.max(1, ((end - start) * TICK_PIXELS) / app.width);
  const step =
    [1, 2, 5, 10].map((own) => own * 10 ** Math.floor(Math.log10(least))).find((own) => own >= least) ?? least;
  for (let tick = Math.max(0, Math.floor(start / step)) * step; tick <= end; tick += step) {
    const x = Math.floor(app.x(tick));
    pen.fillStyle = theme("grid");
    pen.fillRect(x, RULER, 1, app.height);
    pen.fillStyle = theme("faint");
    pen.fillRect(x, RULER - 7, 1, 7);
    if (x > -8) pen.fillText(moment(tick, step), x + 4, RULER / 2);
  }
}

/** @param {Pen} pen @param {App} app */
function timeFilter(pen, app) {
  if (!app.state.time) return;
  const [left, right] = app.state.time.map((time) => Math.floor(app.x(time)));
  pen.fillStyle = app.palette.theme("accent");
  for (const x of [left, right]) pen.fillRect(x, 0, 1, app.height);
  pen.fillRect(left, RULER - 3, right - left, 3);
}

/** Writes as much of a text as fits. @param {Pen} pen @param {string} text @param {number} x @param {number} y @param {number} room */
function write(pen, text, x, y, room) {
  const fits = (/** @type {string} */ own) => pen.measureText(own).width <= room;
  const most = Math.min(text.length, room / 2);
  const length = fits(text)
    ? text.length
    : partition(Math.floor(most), (count) => fits(`${text.slice(0, count + 1)}…`));
  if (length > 1 || length === text.length)
    pen.fillText(text.slice(0, length) + (length < text.length ? "…" : ""), x, y);
}

/** @param {Pen} pen @param {App} app @param {import("vktape/trace.js").Shape} shape @param {Box} box @param {boolean} isDim */
function label(pen, app, shape, box, isDim) {
  const left = Math.max(box.left, 0) + 4;
  const [room, whole] = [Math.min(box.right, app.width) - left - 3, nameOf(shape)];
  if (room < NARROWEST_NAMED - 8 || box.height === 0) return;
  const time = `${whole}  ${shape.shown === FRAME ? duration(shape.duration) : ""}`.trim();
  const text =
    [time, whole].find((own) => pen.measureText(own).width <= room) ?? whole.replace(/^vk(Cmd)?|^Frame /, "");
  pen.fillStyle = isDim ? app.palette.theme("faint") : ink(app.palette.of(shape));
  pen.globalAlpha = isDim ? 0.65 : 1;
  write(pen, text, left, box.top + box.height / 2 + 0.5, room);
  pen.globalAlpha = 1;
}

/** @param {Pen} pen @param {App} app @param {import("vktape/app.js").Drawn} drawn */
function names(pen, app, { track, pieces }) {
  // The calls of several threads cover each other.
  if (track.tiles === "all") return;
  const [[start, end], named] = [app.view, new Set()];
  for (const { tile, ...piece } of pieces) {
    const shortest = ((end - start) * NARROWEST_NAMED) / app.width;
    for (const record of tile.during(Math.max(start, piece.start), Math.min(end, piece.end), shortest)) {
      if (named.has(record.ref) || !app.passes(record)) continue;
      named.add(record.ref);
      label(
        pen,
        app,
        record,
        app.box(track, record),
        record.shown !== FRAME && (app.isFocused || !app.palette.hasName(record)),
      );
    }
  }
}

/** @param {Pen} pen @param {App} app @param {import("vktape/trace.js").Process} process */
function notices(pen, app, process) {
  const [{ theme }, own, all] = [app.palette, app.layout.track(process, "frames"), process.notices];
  const last = app.layout.track(process, process.threads.at(-1)?.number ?? null);
  const [top, bottom] = [app.y(own.top), app.y(last.top + last.height)];
  let index = partition(all.length, (at) => all[at].end < app.view[0]);
  while (index < all.length && all[index].start <= app.view[1]) {
    const { kind, name, start, end } = all[index];
    const [left, right] = [Math.floor(app.x(start)), app.x(end)];
    // At most a few for each pixel, however many there are.
    index = Math.max(
      index + 1,
      partition(all.length, (at) => app.x(all[at].end) < left + 2),
    );
    const room = Math.min(
      220,
      kind === "gap" ? right - left : (all[index] ? app.x(all[index].start) : app.width) - left,
    );
    pen.fillStyle = kind === "mark" ? theme("number") : theme("faint");
    pen.globalAlpha = kind === "gap" ? 0.15 : 0.8;
    pen.fillRect(left, top, Math.max(1, right - left), bottom - top);
    pen.globalAlpha = 1;
    const [text, x] = [kind === "gap" ? `left out: ${name}` : name, Math.max(left, 0)];
    const [flagTop, height] = rowPlace(own, 0);
    pen.fillRect(x, app.y(flagTop), clamp(pen.measureText(text).width + 9, 3, room - 1), height);
    pen.fillStyle = theme("back");
    write(pen, text, x + 4, app.y(flagTop) + height / 2, room - 8);
  }
  pen.fillStyle = process.hasCrashed ? theme("bad") : theme("line");
  pen.fillRect(Math.floor(app.x(process.end)), top, 1, bottom - top);
}

/** The spans in focus, at full strength. @param {Pen} pen @param {App} app */
function focused(pen, app) {
  for (const { box, span } of app.web.spans.map((own) => app.place(own))) {
    pen.fillStyle = span ? css(app.palette.of(span)) : app.palette.theme("faint");
    pen.fillRect(box.left, box.top, Math.max(2, box.right - box.left - 1), box.height);
    if (span) label(pen, app, span, box, false);
  }
}

/** @param {Pen} pen @param {Box} box @param {string} color @param {number} width */
function outline(pen, { left, right, top, height }, color, width) {
  pen.strokeStyle = color;
  pen.lineWidth = width;
  pen.strokeRect(left - width / 2, top - width / 2, right - left + width, height + width);
}

/** A signal's arrow goes to the end of the wait that it ends.
 * @param {Pen} pen @param {App} app @param {import("vktape/focus.js").Arrow} arrow */
function link(pen, app, { kind, from, to }) {
  const [source, target] = [app.place(from), app.place(to)];
  if (source.span && source.span.ref === target.span?.ref) return;
  const endsWait = kind === "signal" && to.process.names[to.name][0] === "wait" && to.outcome !== "unfinished";
  const endTime = endsWait ? to.end : to.start;
  const [x0, x1] = [app.x(clamp(endTime, from.start, from.end)), app.x(endTime)];
  if (Math.max(x0, x1) < 0 || Math.min(x0, x1) > app.width) return;
  const isUse = kind === "use";
  // Most objects were made long ago, and their arrows would only cross the screen.
  if (isUse && !app.isFocused && (Math.min(x0, x1) < 0 || Math.max(x0, x1) > app.width)) return;
  // Within one row it hangs below, clear of the names.
  const depth = source.box.top === target.box.top ? 1 : 0.5;
  const [y0, y1] = [source.box, target.box].map((box) => box.top + depth * box.height);
  const [reach, lift] = [clamp(Math.abs(x1 - x0) / 2, 24, 160), y0 === y1 ? clamp(Math.abs(x1 - x0) / 4, 14, 34) : 0];
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0 + (lift ? reach / 3 : reach), y0 + lift, x1 - (lift ? reach / 3 : reach), y1 + lift, x1, y1);
  for (const [color, width] of /** @type {const} */ ([
    [app.palette.theme("back"), 3.5],
    [app.palette.ofLink(kind), 1.5],
  ])) {
    Object.assign(pen, { strokeStyle: color, lineWidth: isUse ? width * 0.7 : width });
    pen.stroke();
  }
  const angle = Math.atan2(-lift, lift ? reach / 3 : reach);
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const turn of [-0.45, 0.45]) pen.lineTo(x1 - 8 * Math.cos(angle + turn), y1 - 8 * Math.sin(angle + turn));
  pen.closePath();
  Object.assign(pen, { fillStyle: pen.strokeStyle, strokeStyle: app.palette.theme("back"), lineWidth: 2 });
  pen.stroke();
  pen.fill();
}
