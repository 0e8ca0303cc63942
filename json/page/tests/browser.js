// Drives the explorer in headless Chromium. `tests/tests/all/cli/exploring.rs` makes the traces in the current folder,
// puts `vktape` on the path, and runs the tests.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/**
 * @typedef {import("vktape/app.js").App} App
 * @typedef {{id: number, call: string, thread: number, frame: number, start: number, end: number}} Call
 */

const FLAGS = [
  ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
  // WebGL without a GPU.
  ...["--disable-gpu", "--enable-unsafe-swiftshader"],
];

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: FLAGS });
}

/** @param {string[]} words */
export const vktape = (...words) =>
  execFileSync("vktape", words, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" });

/** Starts `vktape view`, which ends with this process. @param {string[]} words @returns {Promise<string>} Its address. */
export async function serve(...words) {
  const server = spawn("vktape", ["view", "--no-open", ...words], { stdio: ["ignore", "pipe", "ignore"] });
  process.on("exit", () => server.kill());
  const [url] = await once(createInterface(server.stdout), "line");
  server.stdout.destroy();
  server.unref();
  return url;
}

/** What `dump` says of a trace's calls, to hold the page against. @param {string[]} words */
export function dumped(...words) {
  /** @type {Map<number, Call>} */
  const calls = new Map();
  for (const line of vktape("dump", "--format", "jsonl", ...words)
    .trim()
    .split("\n")) {
    const { packet, id, call, thread, frame, time_ns: time } = JSON.parse(line);
    if (packet === "input") calls.set(id, { id, call, thread, frame, start: time, end: time });
    if (packet === "output") Object.assign(calls.get(id) ?? {}, { end: time });
  }
  return [...calls.values()];
}

/** Playwright's own way to wait evaluates strings, which the page's policy forbids.
 * @param {import("playwright-core").Page} page @param {string} condition */
export function until(page, condition) {
  return page.evaluate(`(async () => { do await new Promise(requestAnimationFrame); while (!(${condition})); })()`);
}

/** One tab. An error in it, a dialog, or a request to anywhere else fails the test when it next settles. */
export class Tab {
  /** @type {string[]} */
  faults = [];
  /** The paths of the resources that it has asked for. @type {string[]} */
  requests = [];

  /** @param {import("playwright-core").Page} page @param {string} url */
  constructor(page, url) {
    this.page = page;
    this.url = url;
    page.on("pageerror", (error) => this.faults.push(String(error)));
    page.on("console", (message) => message.type() === "error" && this.faults.push(message.text()));
    page.on("dialog", (dialog) => this.faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => {
      if (request.url().startsWith(url)) this.requests.push(request.url().slice(url.length));
      else if (!/^(data|blob):/.test(request.url())) this.faults.push(`a request for ${request.url()}`);
    });
  }

  /** @param {import("playwright-core").Browser} browser @param {string} url */
  static async open(browser, url, hash = "") {
    const tab = new Tab(await browser.newPage({ viewport: { width: 1280, height: 860 }, colorScheme: "dark" }), url);
    tab.page.setDefaultTimeout(60_000);
    await tab.page.goto(url + hash);
    return tab.settle();
  }

  async settle() {
    await until(this.page, "window.vktape ? vktape.pending === 0 : document.querySelector('#alerts div')");
    assert.deepEqual(this.faults, []);
    assert.deepEqual(await this.page.locator("#alerts div:not(:has(b))").allTextContents(), []);
    return this;
  }

  /** Runs a function in the page. @template Given, Answer
   * @param {(app: App, given: Given) => Answer} ask @param {Given} [given] @returns {Promise<Answer>} */
  ask(ask, given) {
    return this.page.evaluate(`(${ask})(window.vktape, ${JSON.stringify(given)})`);
  }

  /** Goes to the state that this part of a URL gives. @param {string} hash */
  async go(hash) {
    await this.page.evaluate((own) => {
      history.replaceState(null, "", own);
      dispatchEvent(new HashChangeEvent("hashchange"));
    }, `#${hash}`);
    await this.settle();
  }

  /** Fills the middle third of the screen with this time. @param {{start: number, end: number}} time */
  show({ start, end }, more = "") {
    return this.go(`view=${2 * start - end},${2 * end - start}&${more}`);
  }

  /** The middle of a call in the window, from its times and from where its thread's header is. @param {Call} call */
  async pointOf({ thread, start, end }, track = `0/${thread}`) {
    const [header, canvas] = await Promise.all(
      [`[data-track="${track}"]`, "#spans"].map((own) => this.page.locator(own).boundingBox()),
    );
    assert(header && canvas);
    const [from, to] = await this.ask((app) => app.view);
    return { x: canvas.x + (canvas.width * ((start + end) / 2 - from)) / (to - from), y: header.y + header.height - 8 };
  }

  /** @param {string | {x: number, y: number}} target */
  async click(target) {
    await (typeof target === "string"
      ? this.page.locator(target).first().click()
      : this.page.mouse.click(target.x, target.y));
    await this.settle();
  }

  /** @param {string} input @param {string} text */
  async type(input, text) {
    await this.page.fill(input, text);
    await this.settle();
  }

  /** @param {string} key */
  async press(key) {
    await this.page.keyboard.press(key);
    await this.settle();
  }

  /** @param {string} selector */
  text(selector) {
    return this.page.locator(selector).first().innerText();
  }

  /** What the panel has under a title. @param {string} title */
  fact(title) {
    return this.text(`#content th:text-is("${title}") + td`);
  }

  /** The id of the call that the panel shows, if it shows one. */
  async picked() {
    return (await this.page.locator('#content th:text-is("Call")').count())
      ? Number(await this.fact("Call"))
      : undefined;
  }

  /** Red, green, blue and alpha that WebGL has drawn at a point of the window. @param {{x: number, y: number}} point */
  pixel(point) {
    return this.ask(async (app, { x, y }) => {
      // The canvas can be read only in the frame that draws it.
      app.redraw();
      await new Promise(requestAnimationFrame);
      const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("spans"));
      const [{ left, top }, pen] = [canvas.getBoundingClientRect(), new OffscreenCanvas(1, 1).getContext("2d")];
      pen?.drawImage(canvas, -Math.floor(x - left), -Math.floor(y - top));
      return [...(pen?.getImageData(0, 0, 1, 1).data ?? [])];
    }, point);
  }

  /** @param {{x: number, y: number}} point */
  async isDrawn(point) {
    return (await this.pixel(point))[3] === 255;
  }
}
