// Follows the links of a span, to some depth.

/** The search stops at this many spans. */
const MOST_SPANS = 300;

/**
 * @typedef {import("vktape/trace.js").Span} Span
 * @typedef {{kind: string, from: Span, to: Span}} Arrow
 * @typedef {{spans: Span[], arrows: Arrow[], isCut: boolean}} Web
 */

/** Each direction is followed by itself: what a span's sources lead to is not part of its focus.
 * @param {import("vktape/trace.js").Trace} trace @param {Span} origin @param {string} direction @param {number} depth
 * @returns {Promise<Web>} */
export async function follow(trace, origin, direction, depth) {
  /** @type {Map<string, Arrow>} */
  const arrows = new Map();
  const spans = new Map([[origin.ref, origin]]);
  let isCut = false;
  for (const side of /** @type {const} */ (["incoming", "outgoing"]).filter((own) =>
    [own, "both"].includes(direction),
  )) {
    const reached = new Set([origin.ref]);
    let edge = [origin];
    for (let step = 0; step < depth; step++) {
      const loaded = await Promise.all(edge.map(async (span) => ({ span, ...(await trace.load(span.ref)) })));
      edge = [];
      for (const { span, entry } of loaded) {
        isCut ||= Boolean(entry?.[side].more);
        for (const link of entry?.[side].links ?? []) {
          const other = trace.known(span.process.index + link.span);
          isCut ||= reached.size >= MOST_SPANS;
          if (!other || reached.size >= MOST_SPANS) continue;
          const [from, to] = side === "incoming" ? [other, span] : [span, other];
          if (!arrows.has(`${from.ref} ${to.ref}`)) arrows.set(`${from.ref} ${to.ref}`, { kind: link.kind, from, to });
          if (!reached.has(other.ref)) edge.push(other);
          reached.add(other.ref);
          spans.set(other.ref, other);
        }
      }
    }
  }
  return { spans: [...spans.values()], arrows: [...arrows.values()], isCut };
}
