// @ts-check
// The map's canvas: its camera, and what the pointer and the keys do to it.

import { percent, portName } from "../core/format.js";
import { tally, weightOf } from "../core/seen.js";
import { cableState } from "../parts/cable.js";
import { rankLinks, shadesOf } from "./colours.js";
import { GUTTER, arrange, deviceAt, linkAt, readableZoom, spanOf } from "./geometry.js";
import { paint } from "./paint.js";
import { planOf } from "./plan.js";
import { ringAt } from "./rings.js";
import { step } from "./steps.js";

/**
 * @typedef {object} Scene
 * @property {Api.FabricMap} fabric
 * @property {import("./colours.js").Colouring} colouring
 * @property {import("./selection.js").Selection} selection
 * @property {(device: number | undefined, port: number | undefined, isStep: boolean) => void} onPick
 */

/** A press that moves further than this is a drag. */
const CLICK_PIXELS = 4;

export class MapCanvas {
  /** @type {import("./geometry.js").Camera} */
  #camera = { width: 0, height: 0, zoom: 1, left: 0 };
  /** @type {import("./paint.js").Sight | undefined} */
  #sight;
  /** @type {Scene | undefined} */
  #scene;
  /** The selection that the camera has been moved to. */
  #framed = "";
  /** What the user picks on the map itself must not move it. */
  #hasPicked = false;
  /** @type {{ x: number, left: number, hasMoved: boolean } | undefined} */
  #drag;
  #isDue = false;

  /** @param {HTMLCanvasElement} element */
  constructor(element) {
    this.element = element;
    new ResizeObserver(() => this.#paintSoon()).observe(element);
    element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#onPress(event));
    element.addEventListener("pointermove", (event) => this.#onMove(event));
    element.addEventListener("pointerup", (event) => this.#onRelease(event));
    element.addEventListener("pointercancel", () => (this.#drag = undefined));
    element.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    this.#paintSoon();
  }

  /**
   * @param {number} factor
   * @param {number} [around] The place in the view, from 0 to 1, that stays.
   */
  zoomBy(factor, around = this.#placeOfSelection()) {
    if (!this.#scene) return;
    const { zoom, left } = this.#camera;
    const wanted = Math.min(Math.max(zoom * factor, 1), 3 * readableZoom(this.#scene.fabric, this.#camera));
    this.#moveTo(left + around / zoom - around / wanted, wanted);
  }

  showAll() {
    this.#moveTo(0, 1);
  }

  #placeOfSelection() {
    const device = this.#scene?.selection.device;
    if (!this.#scene || device === undefined) return 0.5;
    const place = (planOf(this.#scene.fabric).across[device] - this.#camera.left) * this.#camera.zoom;
    return place >= 0 && place <= 1 ? place : 0.5;
  }

  /**
   * @param {number} left
   * @param {number} [zoom]
   */
  #moveTo(left, zoom = this.#camera.zoom) {
    this.#camera = { ...this.#camera, zoom, left: Math.min(Math.max(left, 0), 1 - 1 / zoom) };
    this.#paintSoon();
  }

  /**
   * Brings a new selection into view.
   * @param {Scene} scene
   */
  #frame({ fabric, selection }) {
    if (selection.id === this.#framed) return;
    const hasPicked = this.#hasPicked;
    [this.#framed, this.#hasPicked] = [selection.id, false];
    const { across } = planOf(fabric);
    const { left, zoom } = this.#camera;
    if (hasPicked) {
      const place = across[selection.device ?? -1] ?? left;
      if (place < left || place > left + 1 / zoom) this.#moveTo(place - 0.5 / zoom);
      return;
    }
    const places = [...selection.devices].map((device) => across[device]).sort((a, b) => a - b);
    const [first, last] = [places[0] ?? 0, places.at(-1) ?? 1];
    const wanted = Math.max(Math.min(0.7 / (last - first), readableZoom(fabric, this.#camera)), 1);
    this.#moveTo((first + last) / 2 - 0.5 / wanted, wanted);
  }

  #paintSoon() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#paint();
      this.#isDue = false;
    });
  }

  #paint() {
    const { element } = this;
    const [scene, pen] = [this.#scene, element.getContext("2d", { alpha: false })];
    if (!scene || !pen || element.clientWidth === 0) return;
    this.#camera = { ...this.#camera, width: element.clientWidth, height: element.clientHeight };
    this.#frame(scene);
    const camera = this.#camera;
    const [width, height] = [camera.width, camera.height].map((side) => Math.round(side * devicePixelRatio));
    if (element.width !== width || element.height !== height) Object.assign(element, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);

    const ranks = rankLinks(scene.fabric, scene.colouring);
    this.#sight = { pen, colour: palette(element), scene, ranks, geometry: arrange(scene.fabric, camera), camera };
    paint(this.#sight);
  }

  /**
   * @param {MouseEvent} event
   * @returns {{ device?: number, link?: number }}
   */
  #under({ offsetX: x, offsetY: y }) {
    if (!this.#sight) return {};
    const { geometry, scene, ranks } = this.#sight;
    const ringed = ringAt(this.#sight, x, y);
    if (ringed !== undefined) return { link: ringed };
    const device = deviceAt(geometry, x, y);
    if (device !== undefined) return { device };
    const shades = shadesOf(scene.colouring);
    return {
      link: linkAt(geometry, x, y, (at) => Boolean(shades[ranks[at]].standsOut) || scene.selection.links.has(at)),
    };
  }

  /**
   * @param {number | undefined} device
   * @param {number | undefined} port
   * @param {boolean} isStep
   */
  #pick(device, port, isStep) {
    const selection = this.#scene?.selection;
    const guid = this.#scene?.fabric.devices[device ?? -1]?.guid;
    this.#hasPicked = selection?.id !== (guid ? `${guid} ${port}` : "");
    this.#scene?.onPick(device, port, isStep);
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const { left, zoom } = this.#camera;
    const span = spanOf(this.#camera);
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#moveTo(left + (event.deltaX * pixels) / span / zoom);
    else this.zoomBy(Math.exp((-event.deltaY * pixels) / 300), (event.offsetX - GUTTER) / span);
  }

  /** @param {PointerEvent} event */
  #onPress(event) {
    if (event.button !== 0) return;
    this.#drag = { x: event.offsetX, left: this.#camera.left, hasMoved: false };
    this.element.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #onMove(event) {
    const drag = this.#drag;
    if (drag) {
      drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > CLICK_PIXELS;
      if (drag.hasMoved) this.#moveTo(drag.left - (event.offsetX - drag.x) / spanOf(this.#camera) / this.#camera.zoom);
    } else if (this.#sight) {
      this.element.title = describe(this.#sight.scene.fabric, this.#under(event));
      this.element.style.cursor = this.element.title ? "pointer" : "";
    }
  }

  /** @param {PointerEvent} event */
  #onRelease(event) {
    const isClick = this.#drag?.hasMoved === false;
    this.#drag = undefined;
    if (!isClick) return;
    const { device, link } = this.#under(event);
    const cable = this.#sight?.scene.fabric.links[link ?? -1];
    this.#pick(cable?.a ?? device, cable?.a_port, false);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { key } = event;
    if (!this.#scene || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key.startsWith("Arrow"))
      this.#pick(step(this.#scene.fabric, this.#scene.selection.device, key), undefined, true);
    else if (key === "Escape") this.#pick(undefined, undefined, true);
    else if (key === "Enter") /** @type {HTMLElement | null} */ (document.querySelector(".panel"))?.focus();
    else if (key === "+" || key === "=") this.zoomBy(2);
    else if (key === "-") this.zoomBy(1 / 2);
    else if (key === "0") this.showAll();
    else return;
    event.preventDefault();
  }
}

/**
 * The theme's colours, by name.
 * @param {Element} element
 */
function palette(element) {
  const style = getComputedStyle(element);
  /** @type {Record<string, string>} */
  const known = {};
  return (/** @type {string} */ name) => (known[name] ??= style.getPropertyValue(`--${name}`));
}

/**
 * @param {Api.FabricMap} fabric
 * @param {{ device?: number, link?: number }} under
 */
function describe({ devices, links }, { device, link }) {
  if (device !== undefined) return devices[device].name;
  if (link === undefined) return "";
  const { a, a_port, b, b_port, load, error_count: errors, job_count: jobs } = links[link];
  const ends = [portName({ ...devices[a], port: a_port }), portName({ ...devices[b], port: b_port })];
  const figures = `${cableState(links[link])}, load ${percent(load)}, errors ${tally(errors)}`;
  return `${ends.join(" ↔ ")}\n${figures}${weightOf(jobs) === null ? "" : `, ${tally(jobs, "job")}`}`;
}
