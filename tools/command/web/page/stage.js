// A camera's live picture, with its shapes over it.

import { STATES, apiOf, describeCount, html, request, sentence, showStatus, sleep, svg } from "./common.js";

export const KEYS = ["ignore", "zones", "lines"];

// A browser has six connections to a server. Pictures take turns on this many.
const CONNECTIONS = 2;
const GAP = 4;
const inSight = new Set();
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target.stage);
});

export class Stage {
  constructor(camera, framesASecond) {
    Object.assign(this, { interval: 1000 / framesASecond, due: 0, number: 0, isLoading: false });
    this.canvas = html("canvas", { width: 0, height: 0 });
    this.drawing = svg("svg");
    this.tags = html("div", { className: "tags" });
    this.cover = html("p", { className: "cover" });
    this.status = html("span");
    this.element = html("div", { className: "stage", stage: this }, this.canvas, this.cover, this.drawing, this.tags);
    this.caption = html("div", { className: "caption" }, html("h2", {}, camera.name), this.status);
    this.update(camera, camera.shapes);
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(this.element);
    sight.observe(this.element);
  }

  close() {
    this.resizing.disconnect();
    sight.unobserve(this.element);
    inSight.delete(this);
  }

  update(camera, shapes) {
    Object.assign(this, { camera, shapes });
    showStatus(this.status, ...STATES[camera.state]);
    this.showCover();
    this.draw();
  }

  showCover() {
    const { state, reason } = this.camera;
    const trouble = state === "up" ? this.failure : reason;
    this.cover.textContent = trouble ? sentence(trouble) : STATES[state === "up" ? "connecting" : state][0];
    this.cover.hidden = state === "up" && this.number > 0 && !trouble;
  }

  toPixels([x, y]) {
    return [x * this.element.clientWidth, y * this.element.clientHeight];
  }

  draw() {
    const parts = [];
    const taken = [];
    this.tags.replaceChildren();
    for (const key of KEYS) {
      this.shapes[key].list.forEach(({ name, points }, index) => {
        const pixels = points.map((point) => this.toPixels(point));
        const group = svg("g", { class: key, "data-key": key, "data-index": index });
        group.append(svg("polygon", { points: pixels }), svg("polygon", { class: "reach", points: pixels }));
        if (key === "lines") group.append(makeArrow(pixels));
        parts.push(group);
        if (key !== "ignore") this.addTag(key, name, points, taken);
      });
    }
    this.drawing.replaceChildren(...parts, ...(this.decorate?.() ?? []));
  }

  // It goes under the lowest corner that is free, where it hides the least of those who stand there.
  addTag(key, name, points, taken) {
    const count = describeCount(this.camera, key, name);
    const tag = html("span", { className: `tag ${key}` }, html("span", {}, name), count && html("b", {}, count));
    this.tags.append(tag);
    const [width, height] = [tag.offsetWidth + GAP, tag.offsetHeight + GAP];
    const [right, bottom] = this.toPixels([1, 1]);
    const clamp = (value, most) => Math.max(Math.min(value, most), GAP);
    const corners = points.map((point) => this.toPixels(point)).sort((a, b) => b[1] - a[1]);
    const places = [0, -1, 1, -2, 2].flatMap((row) => corners.map(([x, y]) =>
      ({ x: clamp(x - width / 2, right - width), y: clamp(y + 2 * GAP + row * height, bottom - height), width })));
    const isFree = ({ x, y }) =>
      taken.every((other) => x >= other.x + other.width || other.x >= x + width || Math.abs(y - other.y) >= height);
    const place = places.find(isFree) ?? places[0];
    taken.push(place);
    Object.assign(tag.style, { left: `${place.x}px`, top: `${place.y}px` });
  }

  async load() {
    const width = Math.round(this.element.clientWidth * Math.min(devicePixelRatio, 1.5));
    const response = await request(`${apiOf(this.camera)}/picture?width=${width}&after=${this.number}`);
    if (response.status === 204) return;
    this.failure = response.ok ? "" : await response.text();
    if (response.ok) {
      const picture = await createImageBitmap(await response.blob());
      if (picture.width !== this.canvas.width || picture.height !== this.canvas.height) {
        Object.assign(this.canvas, { width: picture.width, height: picture.height });
        this.element.style.setProperty("--ratio", picture.width / picture.height);
      }
      this.canvas.getContext("2d").drawImage(picture, 0, 0);
      picture.close();
      this.number = Number(response.headers.get("Picture-Number"));
    } else {
      this.due += 2000;
    }
    this.showCover();
  }
}

// It points in: to the right of one who looks from the first point to the second.
function makeArrow([[x1, y1], [x2, y2]]) {
  const degrees = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
  const transform = `translate(${(x1 + x2) / 2} ${(y1 + y2) / 2}) rotate(${degrees})`;
  return svg("path", { class: "arrow", d: "M0 0V22M-6 15L0 22L6 15", transform });
}

async function loadPictures() {
  for (;;) {
    const waiting = [...inSight].filter((stage) => !stage.isLoading && stage.camera.state === "up");
    const [stage] = document.hidden ? [] : waiting.sort((a, b) => a.due - b.due);
    const wait = stage ? stage.due - performance.now() : 100;
    if (wait > 0) {
      await sleep(Math.min(wait, 100) / 1000);
      continue;
    }
    Object.assign(stage, { isLoading: true, due: performance.now() + stage.interval });
    await stage.load().catch(() => (stage.due += 1000));
    stage.isLoading = false;
  }
}

for (let i = 0; i < CONNECTIONS; i++) loadPictures();
