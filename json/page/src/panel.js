// The panel under the timeline, with the selected span or object.

import { css } from "vktape/colors.js";
import { drag, facts, link, make, part, styled, swatch, toggle } from "vktape/dom.js";
import { crashPage, summaryPage } from "vktape/report.js";
import { DEEPEST_FOCUS, DIRECTIONS } from "vktape/state.js";
import { FRAME, frameIndex, isGroup, nameOf, parseRef, threadTitle } from "vktape/trace.js";
import { count, duration, moment } from "vktape/units.js";
import { valueTree } from "vktape/values.js";

/** A page that takes longer than this to load says so. */
const PATIENCE_MS = 200;
const CALLS_LISTED = 20;

/** What a link's other end is, by its kind. */
const ROLES = {
  incoming: { submit: "runs", signal: "waits for", destroy: "made by", use: "made by" },
  outgoing: { submit: "run by", signal: "awaited by", destroy: "ended by", use: "used by" },
};

/**
 * @typedef {import("vktape/app.js").App} App
 * @typedef {import("vktape/dom.js").Child} Child
 * @typedef {import("vktape/trace.js").Span} Span
 */

/** @param {Child[]} children */
const section = (...children) => make("section", {}, ...children);
/** @param {Child[]} children */
const remark = (...children) => make("p", { className: "faint" }, ...children);
/** @param {string} title @param {Child} body */
const titled = (title, body) => (body ? [make("h3", {}, title), body] : []);

/** @param {App} app @param {string} ref */
function spanLink(app, ref) {
  const [span, { id }] = [app.trace.known(ref), parseRef(ref)];
  if (!span) return styled("faint", `call ${id}, outside these frames`);
  const where = span.thread === null ? "" : ` ${id} · t${span.thread}`;
  return make(
    "span",
    {},
    link(() => app.select(ref, "pan"), nameOf(span)),
    styled("faint", where),
  );
}

/** @param {App} app @param {string} ref */
function objectLink(app, ref, label = app.trace.objects.get(ref)?.label) {
  const name = app.trace.objects.get(ref)?.name;
  return make(
    "span",
    {},
    label && link(() => app.update({ object: ref }), label),
    name && styled("faint", ` “${name}”`),
  );
}

/** @param {App} app @param {Span} span */
function foldRemark(app, span) {
  const { span: seen, track } = app.place(span);
  const into = seen
    ? nameOf(seen)
    : track.tiles === "all"
      ? app.layout.track(span.process, "frames").title
      : track.title;
  return seen?.ref !== span.ref && make("p", { className: "faint", id: "fold" }, `Hidden, and folded into ${into}.`);
}

/** @param {App} app @param {Span} span @param {import("vktape/trace.js").SpanEntry} [entry] */
function overview(app, span, entry) {
  const { process, outcome } = span;
  const [thread, around] = [process.threads.find((own) => own.number === span.thread), /** @type {Child[]} */ ([])];
  for (let own = app.trace.known(span.parent); own; own = app.trace.known(own.parent)) {
    const { ref } = own;
    around.unshift(
      link(() => app.select(ref, "pan"), nameOf(own)),
      around.length > 0 && styled("faint", " › "),
    );
  }
  const calls = span.shown === FRAME ? process.frames.calls[frameIndex(process, span.frame ?? 0)] : entry?.calls;
  const ending = { unfinished: span.shown > FRAME ? "never returned" : "not ended", "cut-off": "its end is left out" }[
    outcome
  ];
  const table = facts([
    [
      isGroup(span.shown) ? "Begun by" : "Call",
      span.shown !== FRAME &&
        (isGroup(span.shown) ? spanLink(app, span.ref.replace("g", "c")) : String(parseRef(span.ref).id)),
    ],
    ["Class", process.names[span.name][0]],
    ["Result", entry?.result !== undefined && styled(outcome === "failed" ? "bad" : "", String(entry.result))],
    ["Start", moment(span.start)],
    ["Duration", duration(span.duration), ending && styled(span.shown > FRAME ? "bad" : "faint", `, ${ending}`)],
    ["Torn", entry?.torn && styled("bad", `the program died as ${entry.torn} was read`)],
    ["Process", app.trace.processes.length > 1 && process.file],
    ["Thread", thread && threadTitle(thread)],
    ["Object", Boolean(entry?.object) && objectLink(app, `${process.index}o${entry?.object}`)],
    ["Calls", calls !== undefined && count(calls)],
    ["Inside", ...around],
  ]);
  return section(make("h2", {}, swatch(css(app.palette.of(span))), nameOf(span)), table, foldRemark(app, span));
}

/** @param {App} app */
function focusControls(app) {
  const { state, web } = app;
  const choices = ["", ...DIRECTIONS].map((focus) =>
    toggle(state.focus === focus, () => app.update({ focus }), focus || "off"),
  );
  const depths = Array.from({ length: DEEPEST_FOCUS }, (_, at) =>
    make("option", { selected: at + 1 === state.depth }, String(at + 1)),
  );
  const depth = make("select", { id: "depth", ariaLabel: "Depth" }, ...depths);
  depth.onchange = () => app.update({ depth: Number(depth.value) });
  const fit = () =>
    app.zoomTo(Math.min(...web.spans.map((own) => own.start)), Math.max(...web.spans.map((own) => own.end)));
  const tally = `${count(web.spans.length, "span")} in focus${web.isCut ? ", and more that are not drawn" : ""}. `;
  const controls = make("div", { className: "choices", id: "focus" }, ...choices, styled("faint", "to depth"), depth);
  return [
    make("h3", {}, "Focus on links"),
    controls,
    state.focus && make("p", { id: "tally" }, tally, link(fit, "Zoom to them")),
  ];
}

/** @param {App} app @param {Span} span @param {import("vktape/trace.js").SpanEntry} entry @param {"incoming" | "outgoing"} side */
function linkList(app, { process: { index } }, entry, side) {
  const { links, more } = entry[side];
  const rows = links.map(({ kind, object, span }) => {
    const role = make("th", {}, swatch(app.palette.ofLink(kind)), Reflect.get(ROLES[side], kind));
    return make(
      "tr",
      {},
      role,
      make("td", {}, spanLink(app, index + span)),
      make("td", {}, objectLink(app, `${index}o${object}`)),
    );
  });
  return [
    ...titled(side, rows.length > 0 && make("table", { id: side }, ...rows)),
    more > 0 && remark(`and ${count(more)} more`),
  ];
}

/** @param {App} app @param {Span} frame */
async function longestCalls(app, { process, start, end }) {
  const rows = (await app.tiles.longest(process, start, end + 1)).slice(0, CALLS_LISTED).map((own) => {
    const call = link(() => app.select(own.ref, "pan"), swatch(css(app.palette.of(own))), nameOf(own));
    return /** @type {[string, Child]} */ ([duration(own.duration), call]);
  });
  return make("section", { className: "wide" }, ...titled("Longest calls", facts(rows)));
}

/** @param {App} app @param {string} ref */
async function spanPage(app, ref) {
  const { entry, damage } = await app.trace.load(ref);
  const span = app.trace.known(ref);
  if (!span)
    return [
      section(remark(ref ? "What is shown has no such span." : "Click a span to see its arguments and its links.")),
    ];
  if (span.shown === FRAME) return [overview(app, span), await longestCalls(app, span)];
  if (!entry)
    return [overview(app, span), section(damage && remark(`It has no arguments to show: the trace is ${damage}.`))];
  /** @param {unknown} values */
  const tree = (values) => valueTree(values, (id, label) => objectLink(app, `${span.process.index}o${id}`, label));
  const values = [...titled("Arguments", tree(entry.args)), ...titled("Outputs", tree(entry.outputs))];
  const links = section(
    ...focusControls(app),
    ...linkList(app, span, entry, "incoming"),
    ...linkList(app, span, entry, "outgoing"),
  );
  links.className = "wider";
  return [
    overview(app, span, entry),
    ...(values.length ? [make("section", { className: "wide" }, ...values)] : []),
    links,
  ];
}

/** @param {App} app @param {string} ref */
async function objectPage(app, ref) {
  const [{ entry }, { index, id }] = [await app.trace.load(ref), parseRef(ref)];
  const object = app.trace.objects.get(ref);
  if (!entry || !object) return [section(remark("The trace has no such object."))];
  const table = facts([
    ["Name", object.name],
    ["Handle", entry.handle],
    ["Made by", spanLink(app, index + entry.madeBy)],
    ["Ended by", entry.destroyedBy ? spanLink(app, index + entry.destroyedBy) : "no call"],
  ]);
  const back =
    app.selected &&
    make(
      "p",
      {},
      link(() => app.update({ object: "" }), `Back to ${nameOf(app.selected)}`),
    );
  const [first, last] = [entry.firstUses, entry.lastUses].map((uses) =>
    uses.map((key) => make("div", {}, spanLink(app, index + key))),
  );
  const between = entry.useCount - first.length - last.length;
  const gap = between > 0 && remark(`${count(between)} more, which vktape dump --object ${id} lists`);
  const uses = section(make("h3", {}, `Used by ${count(entry.useCount, "call")}`), ...first, gap, ...last);
  return [section(make("h2", {}, object.label), table, back), uses];
}

/** @param {App} app */
async function currentPage(app) {
  const { tab, object, select } = app.state;
  if (tab === "selection") return object ? objectPage(app, object) : spanPage(app, select);
  return tab === "summary" ? summaryPage(app) : tab === "crash" ? crashPage(app) : [];
}

/** @param {App} app */
export function addPanel(app) {
  const [panel, content] = [part("panel"), part("content")];
  const tabs = ["Selection", "Summary", ...(app.trace.processes.some((own) => own.hasCrashed) ? ["Crash"] : [])];
  let latest = 0;
  const show = async () => {
    const turn = ++latest;
    /** @param {string} title */
    const tab = (title) =>
      toggle(app.state.tab === title.toLowerCase(), () => app.update({ tab: title.toLowerCase() }), title);
    part("tabs").replaceChildren(...tabs.map(tab));
    panel.classList.toggle("closed", app.state.tab === "none");
    const waiting = setTimeout(
      () => turn === latest && content.replaceChildren(section(remark("Reading the trace…"))),
      PATIENCE_MS,
    );
    const sections = await currentPage(app).finally(() => clearTimeout(waiting));
    if (turn === latest) content.replaceChildren(...sections);
  };
  app.listeners.push((changed) => {
    const ofSelection = ["select", "selected", "object", "hide", "name", "shortest", "time", "collapse"];
    if (["tab", "theme", ...(app.state.tab === "selection" ? ofSelection : [])].some((key) => changed.has(key)))
      app.watch(show());
  });
  part("grip").onpointerdown = (down) => {
    down.preventDefault();
    drag(down, (event) => Object.assign(panel.style, { height: `${Math.max(60, innerHeight - event.clientY)}px` }));
  };
}
