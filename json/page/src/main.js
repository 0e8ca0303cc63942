// Starts the explorer.

import { App, warn } from "vktape/app.js";
import { addFilters, addHeaders, addKeys } from "vktape/controls.js";
import { make, part, styled } from "vktape/dom.js";
import { addPanel } from "vktape/panel.js";
import { watchPointer } from "vktape/pointer.js";
import { linked } from "vktape/report.js";
import { resource } from "vktape/source.js";
import { Strip } from "vktape/strip.js";
import { parseRef, Trace } from "vktape/trace.js";
import { count, duration } from "vktape/units.js";

/** How many calls before a fatal one are on screen with it. */
const LEAD_UP = 12;

/** @param {Trace} trace */
function showTitle({ processes, start, end }) {
  const calls = processes.reduce((sum, own) => sum + own.calls, 0);
  const files = processes.map((own) => own.file).join(", ");
  document.title = `${files} – vktape`;
  part("title").append(files, styled("faint", ` · ${count(calls, "call")} in ${duration(end - start)}`));
  for (const { file, facts } of processes) {
    for (const [, damage] of facts.filter(([title]) => title === "Damage"))
      warn(`${file} is ${damage}. What precedes that is shown.`);
  }
}

/** @param {App} app @param {string} ref */
async function showFatal(app, ref) {
  const { index, id } = parseRef(ref);
  const earlier = `${index}c${Math.max(1, id - LEAD_UP)}`;
  app.select(ref, undefined, { tab: "crash" });
  await Promise.all([ref, earlier].map((own) => app.trace.load(own)));
  const span = app.trace.known(ref);
  if (!span || app.state.select !== ref) return;
  const start = (app.trace.known(earlier) ?? span.process).start;
  app.zoomTo(start, span.start + 0.4 * (span.start - start) + Math.min(span.duration, span.start - start));
  app.reveal("pan");
}

/** @param {App} app @param {import("vktape/trace.js").Process} process @param {boolean} goesThere */
async function showCrash(app, process, goesThere) {
  const guess = process.fatal ? process.index + process.fatal : "";
  const ending = process.facts.find(([title]) => title === "Ending")?.[1];
  const banner = make("div", {}, make("b", { className: "bad" }, `${process.file}: ${ending}. `));
  part("alerts").append(banner);
  if (goesThere && guess) await showFatal(app, guess);
  const { fatal, verdict } = await app.trace.crash(process);
  banner.append(...linked(app, process, verdict));
  if (goesThere && fatal && fatal !== process.fatal && app.state.select === guess)
    await showFatal(app, process.index + fatal);
}

async function start() {
  const app = new App(new Trace(await (await resource("outline"))?.json()));
  const [strip, isRestored] = [new Strip(app), location.hash.length > 1];
  // For the console, the tests and the benchmark.
  Object.assign(window, { vktape: app });
  showTitle(app.trace);
  addFilters(app);
  addHeaders(app);
  addKeys(app, watchPointer(app));
  addPanel(app);
  let isFirst = true;
  app.listeners.push((changed) => {
    if (!changed.has("drawn")) return;
    strip.draw();
    if (!isFirst || !app.hasPicture) return;
    isFirst = false;
    // Reading the arguments would have delayed the picture.
    resource("prepare").catch((error) => warn(error.message));
  });
  const crashed = app.trace.processes.filter((own) => own.hasCrashed);
  app.update(app.state);
  for (const process of crashed) app.watch(showCrash(app, process, !isRestored && process === crashed[0]));
  new ResizeObserver(() => app.redraw()).observe(part("scroller"));
}

start().catch((error) => warn(error.message));
