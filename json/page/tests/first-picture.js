// For `scripts/bench`: prints the seconds from the start of `vktape view TRACE` to its first picture, in a browser
// that is already running.

import { launch, serve, until } from "./browser.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1600, height: 900 } });
const started = performance.now();
await page.goto(await serve(process.argv[2]));
await until(page, "window.vktape?.hasPicture");
// The frame has then been composited.
await page.evaluate(() => new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)));
console.log((performance.now() - started) / 1000);
await browser.close();
