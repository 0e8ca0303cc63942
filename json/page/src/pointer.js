// The mouse on the timeline: hovering, picking, panning and zooming.

import { drag, make, part, styled } from "vktape/dom.js";
import { CLASSES, nameOf } from "vktape/trace.js";
import { count, duration } from "vktape/units.js";

/** Shows a tip beside the pointer, or none. @param {MouseEvent} [event] @param {import("vktape/dom.js").Child[]} children */
export function showTip(event, ...children) {
  const tip = part("tip");
  tip.hidden = !event || !children.some(Boolean);
  if (!event) return;
  tip.replaceChildren(make("div", {}, ...children));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

/** @param {import("vktape/tiles.js").Record} record */
function describe(record) {
  const time = CLASSES[record.shown] === "unfinished" ? "never returned" : duration(record.duration);
  const among = record.count > 1 && make("div", { className: "faint" }, `the longest of ${count(record.count)} here`);
  return [make("b", {}, nameOf(record)), styled("faint", ` ${time}`), among];
}

/** Gives a way to ask where the pointer is across the timeline, if it is there. @param {import("vktape/app.js").App} app */
export function watchPointer(app) {
  const scroller = part("scroller");
  /** @type {number | undefined} */
  let pointerX;
  /** @param {MouseEvent} event @returns {[number, number]} */
  const point = (event) => {
    const { left, top } = part("spans").getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  /** @param {MouseEvent} event */
  const isOnSpans = (event) => point(event)[0] >= 0 && point(event)[0] < app.width;
  /** @param {MouseEvent} event */
  const noticeAt = (event) => {
    const [x, y] = point(event);
    const [track] = app.layout.between(y - app.y(0), y - app.y(0));
    return track?.process.notices.find((own) => app.x(own.start) - 3 <= x && x <= app.x(own.end) + 3);
  };
  /** @param {MouseEvent} [event] */
  const hover = (event) => {
    const over = event && isOnSpans(event) ? event : undefined;
    const hit = over && !over.buttons ? app.pick(...point(over)) : undefined;
    if (hit?.record.ref !== app.hovered?.record.ref) app.redraw();
    [app.hovered, pointerX] = [hit, over && point(over)[0]];
    scroller.style.cursor = hit ? "pointer" : "";
    const notice = over && noticeAt(over);
    showTip(over, ...(hit ? describe(hit.record) : []), notice && make("div", {}, notice.text));
  };
  scroller.onpointermove = hover;
  scroller.onpointerleave = () => hover();
  scroller.onscroll = () => scroller.scrollTop !== app.state.scroll && app.update({ scroll: scroller.scrollTop });
  scroller.ondblclick = (event) => {
    const hit = isOnSpans(event) && app.pick(...point(event));
    if (hit) app.select(hit.record.ref, "zoom");
  };
  scroller.onpointerdown = (down) => {
    if (down.button !== 0 || !isOnSpans(down)) return;
    let last = down;
    /** @param {PointerEvent} event */
    const move = (event) => {
      app.pan(last.clientX - event.clientX);
      scroller.scrollTop += last.clientY - event.clientY;
      last = event;
    };
    drag(down, move, (hasMoved) => hasMoved || app.select(app.pick(...point(down))?.record.ref ?? ""));
  };
  /** @param {WheelEvent} event */
  const wheel = (event) => {
    const size = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const sideways = event.shiftKey
      ? event.deltaX + event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) app.zoom(2 ** ((event.deltaY * size) / 200), Math.max(0, point(event)[0]));
    else if (sideways) app.pan(sideways * size);
    else return;
    event.preventDefault();
    showTip();
  };
  part("stage").addEventListener("wheel", wheel, { passive: false });
  part("ruler").onpointerdown = (down) => {
    /** @param {PointerEvent} event */
    const move = (event) => {
      const [start, end] = [down, event]
        .map((own) => Math.max(0, Math.round(app.timeAt(point(own)[0]))))
        .sort((a, b) => a - b);
      app.update({ time: [start, end] });
      showTip(event, duration(end - start));
    };
    drag(down, move, (hasMoved) => (hasMoved ? showTip() : app.update({ time: null })));
  };
  return () => pointerX;
}
