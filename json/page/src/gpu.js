// Draws tiles with WebGL2. A tile is uploaded once; the view and the filters are uniforms and a small texture.

import { fit } from "vktape/dom.js";
import { RULER, rowPlace } from "vktape/layout.js";
import { LATEST } from "vktape/state.js";
import { HIGH, RECORD_WORDS } from "vktape/tiles.js";
import { CLASSES, FIRST_GROUP, FRAME } from "vktape/trace.js";

const NAMES_IN_ROW = 1024;

const VERTEX = `#version 300 es
precision highp int;
layout(location = 0) in ivec4 time;
layout(location = 1) in vec2 longestAndBusy;
layout(location = 2) in uvec4 nameKindIdCount;
uniform ivec2 viewStart;
uniform vec2 scaleAndShift;
uniform vec2 screen;
uniform vec2 callRow;
uniform vec3 groupRows;
uniform uint hiddenClasses;
uniform float shortest;
uniform ivec4 timeFilter;
uniform bool isFocused;
uniform vec3 back;
uniform vec3 classColors[${CLASSES.length}];
uniform sampler2D names;
flat out vec3 color;

float since(ivec2 later, ivec2 earlier) {
  ivec2 parts = later - earlier;
  return float(parts.x) * ${HIGH}.0 + float(parts.y);
}

float across(ivec2 moment) {
  return clamp(since(moment, viewStart) * scaleAndShift.x - scaleAndShift.y, -8.0, screen.x + 8.0);
}

void main() {
  uint name = nameKindIdCount.x, row = nameKindIdCount.y & 255u, shown = nameKindIdCount.y >> 8 & 255u;
  vec4 named = texelFetch(names, ivec2(name % ${NAMES_IN_ROW}u, name / ${NAMES_IN_ROW}u), 0);
  bool isFrame = shown == ${FRAME}u, isGroup = shown >= ${FIRST_GROUP}u && shown < ${FRAME}u, hasName = named.a > 0.5;
  bool isInTime = since(time.zw, timeFilter.xy) >= 0.0 && since(time.xy, timeFilter.zw) <= 0.0;
  bool passes = (hiddenClasses >> shown & 1u) == 0u
    && (isFrame || (isInTime && longestAndBusy.x >= shortest && (hasName || isGroup)));

  float left = floor(across(time.xy)), right = max(left + 1.0, floor(across(time.zw)));
  right -= right - left > 3.0 ? 1.0 : 0.0;
  vec2 place = row == 0u ? callRow : vec2(groupRows.x + float(row - 1u) * groupRows.y, groupRows.z);
  vec2 corner = vec2((gl_VertexID & 1) == 0 ? left : right, round(place.x + float(gl_VertexID >> 1) * place.y));
  gl_Position = passes ? vec4(corner / screen * vec2(2, -2) + vec2(-1, 1), 0, 1) : vec4(2, 2, 0, 1);

  // Many spans in one record are paler the less of its time they fill.
  float filled = nameKindIdCount.w == 1u || shown > ${FRAME}u ? 1.0 : longestAndBusy.y / max(since(time.zw, time.xy), 1.0);
  float strength = isFocused && !isFrame ? 0.22 : hasName || isFrame ? 0.62 + 0.38 * sqrt(min(filled, 1.0)) : 0.4;
  color = mix(back, shown > ${FRAME}u ? classColors[shown] : named.rgb, strength);
}`;

const FRAGMENT = `#version 300 es
precision mediump float;
flat in highp vec3 color;
out vec4 pixel;
void main() { pixel = vec4(color, 1); }`;

/** @param {number} time */
const split = (time) => [Math.floor(time / HIGH), Math.floor(time) - Math.floor(time / HIGH) * HIGH];

export class Gpu {
  /** What has been uploaded so far, and how many records the latest redraw drew. */
  counts = { uploads: 0, records: 0 };
  /** @type {Map<Uint8Array<ArrayBuffer>, WebGLTexture>} */
  #textures = new Map();
  /** @type {Map<string, WebGLUniformLocation | null>} */
  #uniforms = new Map();
  #canvas;
  #gl;
  #program;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
    if (!gl) throw new Error("This browser has no WebGL2. vktape dump --format perfetto needs none.");
    this.#canvas = canvas;
    this.#gl = gl;
    this.#program = gl.createProgram();
    for (const [kind, code] of /** @type {const} */ ([
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ])) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(kind));
      gl.shaderSource(shader, code);
      gl.compileShader(shader);
      gl.attachShader(this.#program, shader);
    }
    gl.linkProgram(this.#program);
    if (!gl.getProgramParameter(this.#program, gl.LINK_STATUS)) {
      const logs = gl.getAttachedShaders(this.#program)?.map((shader) => gl.getShaderInfoLog(shader));
      throw new Error(`The shaders were refused: ${gl.getProgramInfoLog(this.#program)} ${logs}`);
    }
    gl.useProgram(this.#program);
    for (const attribute of [0, 1, 2]) {
      gl.enableVertexAttribArray(attribute);
      gl.vertexAttribDivisor(attribute, 1);
    }
  }

  /** @param {string} name */
  #uniform(name) {
    if (!this.#uniforms.has(name)) this.#uniforms.set(name, this.#gl.getUniformLocation(this.#program, name));
    return this.#uniforms.get(name) ?? null;
  }

  /** @param {import("vktape/app.js").App} app @param {import("vktape/app.js").Drawn[]} drawn */
  draw(app, drawn) {
    const [gl, canvas, ratio] = [this.#gl, this.#canvas, devicePixelRatio];
    fit(canvas, app.width, app.height);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.disable(gl.SCISSOR_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.enable(gl.SCISSOR_TEST);
    this.#setControls(app);
    this.counts.records = 0;
    for (const { track, pieces } of drawn) {
      const [calls, first, second] = [0, 1, 2].map((row) => rowPlace(track, row));
      gl.uniform2f(this.#uniform("callRow"), app.y(calls[0]) * ratio, calls[1] * ratio);
      gl.uniform3f(
        this.#uniform("groupRows"),
        app.y(first[0]) * ratio,
        (second[0] - first[0]) * ratio,
        first[1] * ratio,
      );
      this.#bindNames(app.palette.names[track.process.index]);
      for (const { tile, start, end } of pieces.filter((piece) => piece.tile.length > 0)) {
        const [left, right] = [start, end].map((time) => Math.floor(app.x(time) * ratio));
        gl.scissor(left, 0, right - left, Math.max(0, canvas.height - Math.round(RULER * ratio)));
        this.#bindRecords(tile);
        gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, tile.length);
        this.counts.records += tile.length;
      }
    }
  }

  /** @param {import("vktape/app.js").App} app */
  #setControls({ state, view, palette, isFocused }) {
    const [gl, { width, height }] = [this.#gl, this.#canvas];
    const scale = width / (view[1] - view[0]);
    const hidden = state.hide.reduce((bits, kind) => bits | (1 << CLASSES.indexOf(kind)), 0);
    gl.uniform2iv(this.#uniform("viewStart"), split(view[0]));
    gl.uniform2f(this.#uniform("scaleAndShift"), scale, (view[0] - Math.floor(view[0])) * scale);
    gl.uniform2f(this.#uniform("screen"), width, height);
    gl.uniform1ui(this.#uniform("hiddenClasses"), hidden);
    gl.uniform1f(this.#uniform("shortest"), state.shortest);
    gl.uniform4iv(this.#uniform("timeFilter"), (state.time ?? [0, LATEST]).flatMap(split));
    gl.uniform1i(this.#uniform("isFocused"), Number(isFocused));
    gl.uniform3fv(
      this.#uniform("back"),
      palette.back.map((byte) => byte / 255),
    );
    gl.uniform3fv(
      this.#uniform("classColors"),
      palette.classes.flat().map((byte) => byte / 255),
    );
    for (const [names, texture] of this.#textures) {
      if (!palette.names.includes(names) && this.#textures.delete(names)) gl.deleteTexture(texture);
    }
  }

  /** @param {Uint8Array<ArrayBuffer>} names */
  #bindNames(names) {
    const [gl, known] = [this.#gl, this.#textures.get(names)];
    const texture = known ?? gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    if (known) return;
    const rows = Math.ceil(names.length / 4 / NAMES_IN_ROW);
    const texels = new Uint8Array(4 * NAMES_IN_ROW * rows);
    texels.set(names);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, NAMES_IN_ROW, rows, 0, gl.RGBA, gl.UNSIGNED_BYTE, texels);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    this.#textures.set(names, texture);
  }

  /** @param {import("vktape/tiles.js").Tile} tile */
  #bindRecords(tile) {
    const [gl, isNew, stride] = [this.#gl, !tile.buffer, 4 * RECORD_WORDS];
    tile.buffer ??= gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, tile.buffer);
    if (isNew) {
      gl.bufferData(gl.ARRAY_BUFFER, tile.words, gl.STATIC_DRAW);
      this.counts.uploads++;
    }
    gl.vertexAttribIPointer(0, 4, gl.INT, stride, 0);
    gl.vertexAttribPointer(1, 2, gl.FLOAT, false, stride, 16);
    gl.vertexAttribIPointer(2, 4, gl.UNSIGNED_INT, stride, 24);
  }

  /** @param {import("vktape/tiles.js").Tile[]} tiles */
  release(tiles) {
    for (const tile of tiles) this.#gl.deleteBuffer(tile.buffer);
  }
}
