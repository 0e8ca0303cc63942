// Traces that are out of the ordinary: crashed, large, full of markup, with gaps, and several at once.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { dumped, launch, serve, Tab, vktape } from "./browser.js";

const MARKUP = "</script><img src=x onerror=alert(1)>";

const browser = await launch();
after(() => browser.close());

/** @param {string[]} files */
function offline(...files) {
  vktape("view", ...files, "--html", "page.html");
  return Tab.open(browser, pathToFileURL("page.html").href);
}

test("a crashed trace opens on its fatal call, with the report, served or offline", async () => {
  const report = JSON.parse(vktape("crash", "crashed", "--json"));
  const fatal = report.unfinished.find((/** @type {{call: string}} */ own) => own.call === "vkBindBufferMemory");
  for (const tab of [await Tab.open(browser, await serve("crashed")), await offline("crashed")]) {
    assert.match(await tab.text("#alerts"), /killed by SIGSEGV.*vkBindBufferMemory/);
    assert.equal(await tab.page.locator("#content pre").textContent(), vktape("crash", "crashed").trimEnd());
    // Another thread may have been in a call too, and the report cannot tell which was to blame.
    const chosen = report.unfinished.find((/** @type {{id: number}} */ own) =>
      tab.page.url().includes(`select=0c${own.id}&`),
    );
    assert(report.cause.suspects.includes(chosen.id));
    const [from, to] = await tab.ask((app) => app.view);
    assert(from < chosen.time_ns && chosen.time_ns < to && from > 0);
    await tab.go(`view=${fatal.time_ns - 1000},${fatal.time_ns + 1000}`);
    const point = await tab.pointOf({ ...fatal, start: fatal.time_ns, end: fatal.time_ns + 1000 });
    const [red, green] = await tab.pixel(point);
    assert(red > 2 * green);
    await tab.click(point);
    assert.equal(await tab.picked(), fatal.id);
    assert.match(await tab.fact("Duration"), /never returned/);
    assert.match(await tab.text(".values"), /buffer: null[\s\S]*memoryOffset: 4096/);
    await tab.click('#focus :text-is("incoming")');
    assert.match(await tab.text("#incoming"), /vkAllocateMemory/);
    await tab.click('#classes :text-is("unfinished")');
    assert(!(await tab.isDrawn(point)));
    await tab.click(`[data-track="0/${fatal.thread}"] button`);
    assert.match(await tab.text("#fold"), /folded into t\d+ streaming/);
    await tab.page.close();
  }
});

test("a redraw's work follows the pixels, and any of two million calls can be picked", async () => {
  const tab = await Tab.open(browser, await serve("large"));
  const calls = dumped("large", "--frames", "200");
  const [call, [start, end]] = [calls[4000], await tab.ask((app) => app.view)];
  for (let length = end - start; length > 1000; length /= 7) {
    await tab.go(`view=${call.start - length / 2},${call.start + length / 2}`);
    const { records } = await tab.ask((app) => app.gpu.counts);
    assert(records > 0 && records < 30 * 1280, `${records} records for ${length} ns`);
  }
  await tab.show(call);
  await tab.click(await tab.pointOf(call));
  assert.deepEqual([await tab.picked(), await tab.text("#content h2")], [call.id, call.call]);
  assert.equal(tab.requests.filter((path) => path.startsWith("calls")).length, 1);

  // From afar, a rare call is not lost among the others.
  const [submit] = calls.filter((own) => own.call === "vkQueueSubmit");
  await tab.go(
    `name=vkQueueSubmit&time=${calls[0].start},${submit.end + 1e9}&view=${submit.start - 2e7},${submit.start + 2e7}`,
  );
  await tab.click(await tab.pointOf(submit));
  assert.equal(await tab.picked(), submit.id);
  await tab.press("Enter");
  assert.equal(await tab.picked(), dumped("large", "--frames", "201", "--call", "vkQueueSubmit")[0].id);
  await tab.page.close();
});

test("names stay text, and values stay exact", async () => {
  const [tab, calls] = [await offline("odd"), dumped("odd")];
  /** @param {string} name */
  const select = (name, kind = "c") =>
    tab.go(`tab=selection&select=0${kind}${calls.find((own) => own.call === name)?.id}`);
  assert(!readFileSync("page.html", "utf8").includes("onerror"));
  assert((await tab.text("#content pre")).includes(`${MARKUP} (process`));
  assert.equal(await tab.text('[data-track="0/1"] .name'), `t1 ${MARKUP}`);
  await select("vkCmdBeginDebugUtilsLabelEXT", "g");
  assert.equal(await tab.text("#content h2"), `${MARKUP}\\xff`);
  await select("vkCmdBeginDebugUtilsLabelEXT");
  assert((await tab.text(".values")).includes(`pLabelName: "${MARKUP}\\xff"`));
  await select("vkCmdSetBlendConstants");
  assert.match(await tab.text(".values"), /0: NaN\n1: Infinity\n2: -Infinity\n3: 0.1/);
  await select("vkCmdFillBuffer");
  assert.match(await tab.text(".values"), /size: 18446744073709551615\n/);
  await select("vkQueueSubmit");
  const values = await tab.text(".values");
  assert(values.includes(`VkQueue#2 “${MARKUP}\\xff”`));
  assert.match(values, /pCommandBuffers: \[1000\][\s\S]*fence: VkFence#6/);
  await tab.click('#tabs :text-is("Summary")');
  assert.equal(await tab.page.locator("img").count(), 0);
  await tab.page.close();
});

test("marks and gaps are on the timeline", async () => {
  const tab = await offline("gaps");
  const packets = vktape("dump", "gaps", "--format", "jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  for (const [kind, text] of [
    ["Mark", `mark "${MARKUP}", 1.250 ms into frame 11`],
    ["Gap", "gap from frame 2: capture was paused"],
  ]) {
    const time = packets.find((own) => own.note?.[kind]).time_ns;
    const { x, y } = await tab.pointOf({ ...packets[0], start: time, end: time }, "0/frames");
    await tab.page.mouse.move(x, y);
    assert((await tab.text("#tip")).includes(text));
  }
  assert.equal(await tab.fact("Frames"), "3 (frames 1, 10-11)");
  await tab.page.close();
});

test("traces of one run open together, on one clock", async () => {
  const tab = await Tab.open(browser, await serve("threads", "crashed"), "#collapse=0,1");
  assert.equal(await tab.page.locator(".track.process").count(), 2);
  const [earlier, later] = await tab.ask((app) => app.trace.processes.map(({ start, end }) => ({ start, end })));
  assert(earlier.end < later.start);
  const calls = dumped("crashed");
  const device = calls.find((own) => own.call === "vkCreateDevice") ?? calls[0];
  const offset = later.start - calls[0].start;
  const moved = { ...device, start: device.start + offset, end: device.end + offset };
  await tab.show(moved, "collapse=0,1");
  await tab.click(await tab.pointOf(moved, "1/all"));
  assert.deepEqual([await tab.picked(), await tab.fact("Process")], [device.id, "crashed"]);
  await tab.page.close();
});
