// The panel's pages about whole processes: the summary and the crash report.

import { facts, link, make, swatch } from "vktape/dom.js";
import { threadTitle } from "vktape/trace.js";
import { count, duration } from "vktape/units.js";

const THREADS_LISTED = 100;

/**
 * @typedef {import("vktape/app.js").App} App
 * @typedef {import("vktape/dom.js").Child} Child
 * @typedef {import("vktape/trace.js").Process} Process
 */

/** @param {string[]} titles @param {Child[][]} rows */
function figures(titles, rows) {
  const body = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  return make(
    "table",
    { className: "figures" },
    make("tr", {}, ...titles.map((title) => make("th", {}, title))),
    ...body,
  );
}

/** @param {App} app @param {Process} process */
function commandTable(app, { index, statistics: { commands } }) {
  const rows = commands.map((own) => {
    const [bar, color] = [make("div", { className: "bar" }), app.palette.ofClass(own.class)];
    bar.style.setProperty("--share", `${(100 * own.total_ns) / (commands[0].total_ns || 1)}%`);
    bar.style.setProperty("--color", color);
    const name = link(() => app.update({ name: own.call }), swatch(color), own.call);
    name.title = `Show only ${own.call}`;
    const longest = link(() => app.select(`${index}c${own.longest_call}`, "zoom"), duration(own.longest_ns));
    return [name, count(own.calls), duration(own.total_ns), bar, duration(own.total_ns / own.calls), longest];
  });
  return figures(["Command", "Calls", "Time", "", "Mean", "Longest"], rows);
}

/** @param {Process} process */
function threadTable({ threads, statistics }) {
  const titles = new Map(threads.map((own) => [own.number, threadTitle(own)]));
  const busiest = statistics.threads.toSorted((a, b) => b.working_ns - a.working_ns).slice(0, THREADS_LISTED);
  const rows = busiest.map((own) => [
    titles.get(own.thread) ?? `t${own.thread}`,
    count(own.calls),
    duration(own.working_ns),
    duration(own.waiting_ns),
  ]);
  return figures(["Thread", "Calls", "Working", "Waiting"], rows);
}

/** @param {App} app */
export function summaryPage(app) {
  const { processes } = app.trace;
  /** @param {string} title @param {(process: Process) => Node} body @param {string} [className] */
  const column = (title, body, className = "") => {
    const heading = (/** @type {Process} */ own) =>
      make("h3", {}, processes.length > 1 ? `${title}: ${own.file}` : title);
    return make("section", { className }, ...processes.flatMap((own) => [heading(own), body(own)]));
  };
  /** @param {Process} process */
  const about = (process) =>
    facts(process.facts.map(([title, value], at, all) => [all[at - 1]?.[0] === title ? "" : title, value]));
  return [
    column("Trace", about, "wide"),
    column("Time by command", (own) => commandTable(app, own), "wide"),
    column("Threads", threadTable),
  ];
}

/** A report's text, with its calls and objects as links. @param {App} app @param {Process} process @param {string} text */
export function linked(app, { index }, text) {
  return text.split(/("(?:[^"\\\n]|\\.)*"|\bVk\w+#\d+|\bcall \d+|(?<=^ +)\d+(?= t\d))/m).map((piece, at) => {
    const id = at % 2 === 1 && /\d+$/.exec(piece)?.[0];
    if (!id) return piece;
    const isObject = piece.startsWith("Vk");
    return link(
      () =>
        isObject ? app.update({ object: `${index}o${id}`, tab: "selection" }) : app.select(`${index}c${id}`, "pan"),
      piece,
    );
  });
}

/** @param {App} app */
export function crashPage(app) {
  const crashed = app.trace.processes.filter((own) => own.hasCrashed);
  return Promise.all(
    crashed.map(async (own) =>
      make("section", {}, make("pre", {}, ...linked(app, own, (await app.trace.crash(own)).lines.join("\n")))),
    ),
  );
}
