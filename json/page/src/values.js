// A call's arguments as a tree, in which objects can be clicked.

import { make, styled } from "vktape/dom.js";

/** A struct or a list of at most this many numbers stands on one line. */
const SHORT = 6;
/** Those with more members than this, or deeper down, start closed. */
const OPEN_MEMBERS = 24;
const OPEN_DEPTH = 4;

/** @typedef {(id: number, label: string) => Node} ObjectLink */

/** What would not show, or would reorder the text around it, is escaped. @param {string} text */
const printable = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (own) => `\\u{${own.charCodeAt(0).toString(16)}}`);

/** @param {object} value @returns {[string, unknown][]} */
const members = (value) =>
  Object.entries(value).filter(([key, own]) => key !== "sType" && (key !== "pNext" || own !== null));

/** @param {unknown} value @param {string} key @param {ObjectLink} objectLink @returns {Node} */
function scalar(value, key, objectLink) {
  if (typeof value !== "string")
    return styled(value === null ? "faint" : "number", Object.is(value, -0) ? "-0" : String(value));
  const text = styled("string", `"${printable(value)}"`);
  if (/(name|names|description)$/i.test(key)) return text;
  const id = /^Vk\w+#(\d+)$/.exec(value)?.[1];
  if (id) return objectLink(Number(id), value);
  if (/^(VK|STD)_[\w|]+$/.test(value)) return styled("constant", value.replaceAll("|", " | "));
  if (/^(-?\d{16,20}|0x[\da-f]+|NaN|-?Infinity)$/.test(value)) return styled("number", value);
  if (/^(<unreadable>|Vk\w+\(0x[\da-f]+\))$/.test(value)) return styled("bad", value);
  return /^(<output>|<not read>|… \d+ in all)$/.test(value) ? styled("faint", value) : text;
}

/** One line, if the value is short enough. @param {unknown} value @param {string} key @param {ObjectLink} objectLink @returns {Node | undefined} */
function inline(value, key, objectLink) {
  if (typeof value !== "object" || value === null) return scalar(value, key, objectLink);
  const [all, isList] = [members(value), Array.isArray(value)];
  const isShort = all.length <= SHORT && all.every(([, own]) => typeof own === "number");
  if ("sType" in value || !(isShort || (isList && all.length === 1 && typeof all[0][1] !== "object"))) return undefined;
  const parts = all.flatMap(([name, own], index) => [
    index > 0 && ", ",
    !isList && styled("key", `${name}: `),
    scalar(own, key, objectLink),
  ]);
  return make("span", {}, isList ? "[" : "{", ...parts, isList ? "]" : "}");
}

/** `VK_STRUCTURE_TYPE_SUBMIT_INFO` is `SUBMIT_INFO`. @param {object} value */
function summary(value) {
  if (Array.isArray(value)) return `[${/^… (\d+) in all$/.exec(String(value.at(-1)))?.[1] ?? value.length}]`;
  return "sType" in value ? String(value.sType).replace("VK_STRUCTURE_TYPE_", "") : "";
}

/** @param {object} value @param {string} outerKey @param {ObjectLink} objectLink @param {number} depth @returns {Node[]} */
function rows(value, outerKey, objectLink, depth) {
  return members(value).map(([name, own]) => {
    const [key, title] = [Array.isArray(value) ? outerKey : name, styled("key", `${name}: `)];
    const line = inline(own, key, objectLink);
    if (line) return make("div", {}, title, line);
    const [inner, body] = [/** @type {object} */ (own), make("div")];
    const open =
      depth < OPEN_DEPTH && members(inner).length <= OPEN_MEMBERS && !(Array.isArray(value) && Number(name) > 3);
    const fill = () => body.hasChildNodes() || body.append(...rows(inner, key, objectLink, depth + 1));
    if (open) fill();
    return make("details", { open, ontoggle: fill }, make("summary", {}, title, summary(inner)), body);
  });
}

/** @param {unknown} values @param {ObjectLink} objectLink */
export function valueTree(values, objectLink) {
  const all = rows(values ?? {}, "", objectLink, 0);
  return all.length > 0 && make("div", { className: "values" }, ...all);
}
