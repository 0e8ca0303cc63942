// Picking, filtering, collapsing and focusing on the trace of a renderer with five threads.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { dumped, launch, serve, Tab } from "./browser.js";

const [browser, url, calls] = [await launch(), await serve("threads"), dumped("threads")];
const tab = await Tab.open(browser, url);
after(() => browser.close());

/** @param {string} name @param {number} frame */
function first(name, frame) {
  const found = calls.find((own) => own.call === name && own.frame === frame);
  assert(found, `frame ${frame} has no ${name}`);
  return found;
}

const [draw, submit, wait] = [first("vkCmdDraw", 6), first("vkQueueSubmit", 6), first("vkWaitForFences", 8)];
const ofThread = calls.filter((own) => own.thread === draw.thread);
const chip = (/** @type {string} */ name) => `#classes button:text-is("${name}")`;
const header = (/** @type {string} */ track) => `[data-track="0/${track}"] button`;

test("it opens with every thread, and has loaded no arguments", async () => {
  const titles = await tab.page.locator(".track .name").allInnerTexts();
  const names = titles.map((title) => title.replace(/^t\d+ /, "")).sort();
  assert.deepEqual(names, ["effects", "programs", "programs", "scene", "shadows", "streaming", "submit"]);
  assert.match(await tab.text("#frames-title"), /^Frame times\n13 · median/);
  assert.deepEqual(
    tab.requests.filter((path) => path.startsWith("calls")),
    [],
  );
});

test("a click picks the call that is drawn there, and its objects can be clicked", async () => {
  const bind = first("vkCmdBindPipeline", 6);
  await tab.show(bind);
  await tab.click(await tab.pointOf(bind));
  assert.deepEqual([await tab.text("#content h2"), await tab.picked()], ["vkCmdBindPipeline", bind.id]);
  assert.match(await tab.fact("Inside"), /^Frame 6 › \w+ 0 › [\w ]+ › Render pass 128×128$/);
  assert.match(await tab.text(".values"), /pipelineBindPoint: VK_PIPELINE_BIND_POINT_GRAPHICS/);
  await tab.click('.values button:has-text("VkPipeline#")');
  assert.equal(await tab.fact("Name"), "gradient");
  await tab.click('#content th:text-is("Made by") + td button');
  assert.equal(await tab.picked(), first("vkCreateGraphicsPipelines", 1).id);
});

test("filters hide a call or leave it as it was, and upload nothing", async () => {
  await tab.show(draw);
  const point = await tab.pointOf(draw);
  const [color, uploads, time] = [
    await tab.pixel(point),
    await tab.ask((app) => app.gpu.counts.uploads),
    draw.end - draw.start,
  ];
  assert.equal(color[3], 255);
  /** @type {[() => Promise<void>, boolean][]} */
  const filters = [
    [() => tab.click(chip("wait")), true],
    [() => tab.click(chip("record")), false],
    [() => tab.type("#name", "cmd*DRAW, nothing"), true],
    [() => tab.type("#name", "vkQueue"), false],
    [() => tab.type("#shortest", `${time} ns`), true],
    [() => tab.type("#shortest", `${Math.ceil(time * 1.001)} ns`), false],
    [() => tab.type("#from", `${draw.end} ns`), true],
    [() => tab.type("#from", `${draw.end + 1} ns`), false],
    [() => tab.type("#to", `${draw.start - 1} ns`), false],
  ];
  for (const [apply, stays] of filters) {
    await apply();
    assert.deepEqual(await tab.pixel(point), stays ? color : [0, 0, 0, 0], String(apply));
    await tab.click(point);
    assert.equal(await tab.picked(), stays ? draw.id : undefined, String(apply));
    await tab.click("#reset");
  }
  assert.equal(await tab.ask((app) => app.gpu.counts.uploads), uploads);
});

test("a hidden span folds into its nearest visible ancestor", async () => {
  await tab.show(draw, `select=0c${draw.id}&tab=selection`);
  const [, recording, label, pass] = (await tab.fact("Inside")).split(" › ");
  const thread = await tab.fact("Thread");
  assert.equal(await tab.page.locator("#fold").count(), 0);
  const steps = [
    [chip("record"), pass],
    [chip("pass"), label],
    [chip("label"), recording],
  ];
  for (const [target, into] of [...steps, [header(String(draw.thread)), thread], [header("frames"), "programs"]]) {
    await tab.click(target);
    assert.equal(await tab.text("#fold"), `Hidden, and folded into ${into}.`);
  }
});

test("a collapsed thread keeps only its calls, and a collapsed process has all in one row", async () => {
  await tab.show(draw);
  const inGroup = await tab.pointOf(draw).then(({ x, y }) => ({ x, y: y - 18 }));
  await tab.click(inGroup);
  assert.equal(await tab.text("#content h2"), "Render pass 128×128");
  const height = async () => (await tab.page.locator(header(String(draw.thread))).boundingBox())?.height ?? 0;
  const open = await height();
  await tab.click(header(String(draw.thread)));
  assert((await height()) < open / 2);
  await tab.click(await tab.pointOf(draw));
  assert.equal(await tab.picked(), draw.id);

  await tab.show(submit, "collapse=0");
  assert.deepEqual(await tab.page.locator(".track .name").allInnerTexts(), ["programs", "all threads"]);
  await tab.click(await tab.pointOf(submit, "0/all"));
  assert.equal(await tab.picked(), submit.id);
});

test("focus follows links in the chosen directions, to the chosen depth, and dims the rest", async () => {
  await tab.show(submit, `select=0c${submit.id}&tab=selection&depth=1`);
  const point = await tab.pointOf(submit);
  const [color, refs] = [await tab.pixel(point), () => tab.ask((app) => app.web.spans.map((span) => span.ref).sort())];
  const begins = calls
    .filter((own) => own.call === "vkBeginCommandBuffer" && own.frame === 6)
    .map((own) => `0g${own.id}`);
  const [own, fence] = [`0c${submit.id}`, `0c${wait.id}`];
  await tab.click('#focus :text-is("outgoing")');
  assert.deepEqual(await refs(), [own, fence].sort());
  assert.match(await tab.text("#tally"), /^2 spans in focus/);
  assert((await tab.pixel(point))[1] < color[1] / 2);
  await tab.click('#focus :text-is("incoming")');
  const sources = await refs();
  assert.deepEqual([sources.filter((ref) => ref.includes("g")), sources.includes(fence)], [begins.sort(), false]);
  await tab.click('#focus :text-is("both")');
  assert.deepEqual(await refs(), [...sources, fence].sort());

  await tab.click('#outgoing :text-is("vkWaitForFences")');
  await tab.click('#focus :text-is("incoming")');
  assert.deepEqual([await tab.picked(), (await refs()).includes(begins[0])], [wait.id, false]);
  await tab.page.selectOption("#depth", "2");
  await tab.settle();
  assert((await refs()).includes(begins[0]));
});

test("keys zoom, pan, step, follow links and search", async () => {
  const view = () => tab.ask((app) => ({ start: app.view[0], length: app.view[1] - app.view[0] }));
  await tab.show(draw, `select=0c${draw.id}&tab=selection`);
  await tab.page.evaluate("document.activeElement.blur()");
  /** @type {[string, "start" | "length", number][]} */
  const moves = [
    ["s", "length", 1],
    ["w", "length", -1],
    ["d", "start", 1],
    ["a", "start", -1],
  ];
  for (const [key, measure, sign] of moves) {
    const before = await view();
    await tab.press(key);
    assert.equal(Math.sign((await view())[measure] - before[measure]), sign, key);
  }
  await tab.press(".");
  assert.equal(await tab.picked(), ofThread[ofThread.indexOf(draw) + 1].id);
  await tab.press(",");
  assert.equal(await tab.picked(), draw.id);
  await tab.press("/");
  await tab.page.keyboard.type("QueueSubmit");
  await tab.press("Enter");
  assert.equal(await tab.picked(), submit.id);
  await tab.press("Escape");
  await tab.press("]");
  assert.equal(await tab.picked(), wait.id);
  await tab.press("f");
  assert.equal(Math.round((await view()).length), 3 * (wait.end - wait.start));
});

test("the strip goes to a frame, and the URL brings everything back", async () => {
  await tab.go("");
  const strip = await tab.page.locator("#strip").boundingBox();
  await tab.click({ x: (strip?.x ?? 0) + 5.5 * 48, y: (strip?.y ?? 0) + 20 });
  assert.equal(await tab.text("#content h2"), "Frame 6");
  const [longest] = calls.filter((own) => own.frame === 6).sort((a, b) => b.end - b.start - (a.end - a.start));
  assert.equal(await tab.text("#content .wide button"), longest.call);
  assert.equal(Number(await tab.fact("Calls")), calls.filter((own) => own.frame === 6).length);
  for (const target of [chip("create"), header("1"), "#theme", await tab.pointOf(submit)]) await tab.click(target);
  await tab.type("#name", "vk & co, vk");
  const again = await Tab.open(browser, url, new URL(tab.page.url()).hash);
  /** @param {Tab} own */
  const looks = async (own) => [
    await own.ask((app) => ({ ...app.state, view: app.view.map(Math.round) })),
    await own.page.evaluate(() => getComputedStyle(document.body).backgroundColor),
    await own.page.inputValue("#name"),
    await own.text("#content"),
  ];
  assert.deepEqual(await looks(again), await looks(tab));
  assert.equal((await looks(again))[1], "rgb(255, 255, 255)");
  await tab.go("view=x,1&select=9c1&object=0o0&depth=-3&hide=what&time=5,1&tab=selection");
});
