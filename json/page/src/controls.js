// The filters above the timeline, the tracks' headers, and the keys.

import { find, make, part, styled, swatch, toggle } from "vktape/dom.js";
import { RULER } from "vktape/layout.js";
import { LATEST, toggled } from "vktape/state.js";
import { CLASSES } from "vktape/trace.js";
import { count, duration, moment, parseTime } from "vktape/units.js";

/** How fast a key that is held zooms, in doublings a second, and pans, in screens a second. */
const ZOOM_RATE = 4.5;
const PAN_RATE = 1.1;

/** @typedef {import("vktape/app.js").App} App */

/** @param {App} app */
export function addFilters(app) {
  const [name, shortest, from, to] = ["name", "shortest", "from", "to"].map((id) => find(id, HTMLInputElement));
  /** @param {HTMLInputElement} input @param {string} bareUnit @param {number} whenEmpty */
  const read = (input, bareUnit, whenEmpty) => {
    const time = input.value.trim() ? parseTime(input.value, bareUnit) : whenEmpty;
    input.ariaInvalid = String(Number.isNaN(time));
    return Math.min(time, LATEST);
  };
  const readTime = () => {
    const [start, end] = [read(from, "ms", 0), read(to, "ms", LATEST)];
    if (start > end) to.ariaInvalid = "true";
    if (start <= end) app.update({ time: start > 0 || end < LATEST ? [start, end] : null });
  };
  name.oninput = () => app.update({ name: name.value });
  shortest.oninput = () => app.update({ shortest: read(shortest, "µs", 0) || 0 });
  from.oninput = readTime;
  to.oninput = readTime;
  part("reset").onclick = () => app.update({ name: "", shortest: 0, time: null, hide: [] });
  part("theme").onclick = () => app.update({ theme: app.isDark ? "light" : "dark" });
  /** @param {string} kind */
  const chip = (kind) => {
    const others = CLASSES.filter((own) => own !== kind && own !== "frame");
    /** @param {MouseEvent} event */
    const choose = (event) => app.update({ hide: event.shiftKey ? others : toggled(app.state.hide, kind) });
    const button = toggle(!app.state.hide.includes(kind), choose, swatch(app.palette.ofClass(kind)), kind);
    return Object.assign(button, { title: "Show or hide. With Shift, show only these." });
  };
  app.listeners.push((changed) => {
    if (!["name", "shortest", "time", "hide", "theme"].some((key) => changed.has(key))) return;
    const { state } = app;
    const [start, end] = (state.time ?? [0, LATEST]).map((time) => (time > 0 && time < LATEST ? moment(time) : ""));
    const values = [state.name, state.shortest ? duration(state.shortest) : "", start, end];
    for (const [index, input] of [name, shortest, from, to].entries()) {
      if (input !== document.activeElement) Object.assign(input, { value: values[index], ariaInvalid: "false" });
    }
    find("reset", HTMLButtonElement).disabled = !(state.name || state.shortest || state.time || state.hide.length);
    const active = [...part("classes").children].findIndex((own) => own.matches(":focus"));
    const chips = CLASSES.map(chip);
    part("classes").replaceChildren(...chips);
    chips[active]?.focus();
  });
}

/** Only the tracks on screen have a header. @param {App} app */
export function addHeaders(app) {
  /** @type {import("vktape/layout.js").Track[]} */
  let shown = [];
  /** @param {import("vktape/layout.js").Track} track */
  const header = ({ key, title, tiles, calls, isCollapsed, top, height, process }) => {
    const onclick = () => app.update({ collapse: toggled(app.state.collapse, key) });
    const hint = `${tiles === "frames" ? `${process.program}, in ${process.file}` : title}: ${count(calls, "call")}`;
    const figure = calls.toLocaleString("en", { notation: "compact" });
    const button = make(
      "button",
      { ariaExpanded: String(!isCollapsed), onclick, title: hint },
      styled("name", title),
      styled("faint", figure),
    );
    const row = make("div", { className: tiles === "frames" ? "track process" : "track" }, button);
    Object.assign(row.style, { top: `${top}px`, height: `${height}px` });
    row.dataset.track = `${process.index}/${tiles}`;
    return row;
  };
  app.listeners.push((changed) => {
    const [scroller, { scroll }] = [part("scroller"), app.state];
    if (changed.has("collapse")) part("tracks").style.height = `${app.layout.height}px`;
    if ((changed.has("scroll") || changed.has("collapse")) && scroller.scrollTop !== scroll) {
      scroller.scrollTop = scroll;
      app.update({ scroll: scroller.scrollTop });
    }
    if (!changed.has("drawn")) return;
    part("corner").textContent = `${duration(app.view[1] - app.view[0])} on screen`;
    const tracks = app.layout.between(scroll, scroll + app.height - RULER);
    if (tracks.length === shown.length && tracks.every((track, index) => track === shown[index])) return;
    shown = tracks;
    part("tracks").replaceChildren(...tracks.map(header));
  });
}

/** W, A, S and D go by their places on the keyboard, and act for as long as they are held.
 * @param {App} app @param {() => number | undefined} pointerX */
function addMovement(app, pointerX) {
  /** @type {Set<string>} */
  const held = new Set();
  /** @param {number} seconds */
  const move = (seconds) => {
    const [out, right] = [
      ["KeyS", "KeyW"],
      ["KeyD", "KeyA"],
    ].map(([more, less]) => Number(held.has(more)) - Number(held.has(less)));
    if (out) app.zoom(2 ** (out * ZOOM_RATE * seconds), pointerX() ?? app.width / 2);
    if (right) app.pan(right * PAN_RATE * seconds * app.width);
  };
  const keepMoving = async () => {
    for (let before = performance.now(); held.size > 0; ) {
      await new Promise(requestAnimationFrame);
      move(Math.min(0.1, (performance.now() - before) / 1000));
      before = performance.now();
    }
  };
  let moving = Promise.resolve();
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
  return (/** @type {string} */ code) => {
    if (held.has(code) || !/^Key[WASD]$/.test(code)) return;
    held.add(code);
    move(0.05);
    moving = moving.then(keepMoving);
  };
}

/** @param {App} app @param {() => number | undefined} pointerX */
export function addKeys(app, pointerX) {
  const press = addMovement(app, pointerX);
  /** @param {"from" | "to"} end */
  const followLink = (end) => {
    const arrow = app.web.arrows.find((own) => own[end === "from" ? "to" : "from"].ref === app.state.select);
    if (arrow) app.select(arrow[end].ref, "pan");
  };
  /** @type {Record<string, (event: KeyboardEvent) => unknown>} */
  const actions = {
    f: () => app.reveal("zoom"),
    0: () => app.update({ view: null }),
    ",": () => app.step(-1, true),
    ".": () => app.step(1, true),
    "[": () => followLink("from"),
    "]": () => followLink("to"),
    u: () => app.selected?.parent && app.select(app.selected.parent, "pan"),
    l: () => app.update({ focus: app.state.focus ? "" : "both" }),
    m: () => app.update({ time: app.selected && !app.state.time ? [app.selected.start, app.selected.end] : null }),
    q: () => app.update({ tab: app.state.tab !== "none" ? "none" : app.state.select ? "selection" : "summary" }),
    "/": () => find("name", HTMLInputElement).select(),
    "?": () => part("help").togglePopover(),
    enter: (event) => app.step(event.shiftKey ? -1 : 1, false),
    escape: () => (app.state.focus ? app.update({ focus: "" }) : app.select("")),
  };
  addEventListener("keydown", (event) => {
    const [{ target }, key] = [event, event.key.toLowerCase()];
    const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    if (isTyping && (key === "escape" || (key === "enter" && target.id !== "name"))) {
      event.preventDefault();
      return target.blur();
    }
    const isForTarget = key === "enter" ? target instanceof HTMLElement && target.matches("button, summary") : isTyping;
    const isForBrowser = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    if (isForTarget || isForBrowser || (key === "escape" && part("help").matches(":popover-open"))) return;
    if (!Object.hasOwn(actions, key)) return press(event.code);
    event.preventDefault();
    actions[key](event);
  });
}
