// Gets resources: from the page itself if it has them, and otherwise from `vktape view`.

import { part } from "vktape/dom.js";

/** @type {Record<string, string> | null} */
const embedded = JSON.parse(part("resources").textContent);

/** Gives null for a page of calls or objects that is not embedded, since it would be empty.
 * @param {string} path @returns {Promise<Response | null>} */
export async function resource(path) {
  if (embedded) {
    if (!(path in embedded)) return null;
    const packed = Uint8Array.from(atob(embedded[path]), (character) => character.charCodeAt(0));
    return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")));
  }
  const response = await fetch(path).catch(() => {
    throw new Error("vktape view does not answer. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response;
}
