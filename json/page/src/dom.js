// Makes elements. Strings become text nodes and never markup, so nothing from a trace can run.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @template {HTMLElement} Kind @param {string} id @param {new () => Kind} kind @returns {Kind} */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/** @param {string} className @param {Child[]} children */
export const styled = (className, ...children) => make("span", { className }, ...children);

/** @param {() => void} onclick @param {Child[]} children */
export const link = (onclick, ...children) => make("button", { className: "link", onclick }, ...children);

/** @param {boolean} isOn @param {(event: MouseEvent) => void} onclick @param {Child[]} children */
export const toggle = (isOn, onclick, ...children) =>
  make("button", { ariaPressed: String(isOn), onclick }, ...children);

/** @param {string} color */
export function swatch(color) {
  const element = styled("swatch");
  element.style.setProperty("--color", color);
  return element;
}

/** A table with a row for each title that has something to show. @param {[string, ...Child[]][]} rows */
export function facts(rows) {
  const shown = rows.filter(([, ...children]) => children.some(Boolean));
  return make(
    "table",
    {},
    ...shown.map(([title, ...children]) => make("tr", {}, make("th", {}, title), make("td", {}, ...children))),
  );
}

/** Gives a canvas this size in CSS pixels, and a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function fit(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.max(1, Math.round(size * devicePixelRatio)));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  if (canvas.id !== "strip") Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
}

/** A cleared canvas of this size, to draw on in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function cleared(canvas, width, height) {
  fit(canvas, width, height);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/** Follows a drag that `down` starts. `end` is told whether the pointer moved.
 * @param {PointerEvent} down @param {(event: PointerEvent) => void} move
 * @param {(hasMoved: boolean, event: PointerEvent) => void} [end] */
export function drag(down, move, end) {
  const listening = new AbortController();
  const options = { signal: listening.signal };
  let hasMoved = false;
  /** @param {PointerEvent} event */
  const follow = (event) => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    if (hasMoved) move(event);
  };
  /** @param {PointerEvent} event */
  const stop = (event) => {
    listening.abort();
    end?.(hasMoved || event.type === "pointercancel", event);
  };
  addEventListener("pointermove", follow, options);
  addEventListener("pointerup", stop, options);
  addEventListener("pointercancel", stop, options);
}
