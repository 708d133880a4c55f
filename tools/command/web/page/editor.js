// Draws and changes one camera's zones, lines and ignored areas. Each change is sent at once.

import { apiOf, byId, describeCount, html, request, sentence, svg } from "./common.js";
import { KEYS, Stage } from "./stage.js";

const NOUNS = { zones: "zone", lines: "line", ignore: "area" };
const HINTS = {
  none: "Objects count where they stand: at the middle of their box's bottom edge.",
  zones: "Click each corner, then the first one again. Or drag a rectangle.",
  lines: "Click both ends, or drag from one to the other. The arrow will point in.",
  ignore: "Objects that stand here are left out. Click each corner, or drag a rectangle.",
  selected: "Drag the shape or a corner. A small dot adds a corner, and a double click removes one.",
};
const NEAR_PIXELS = 12;

const snap = (value) => Math.round(Math.min(Math.max(value, 0), 1) * 1000) / 1000;
const span = (key, [x1, y1], [x2, y2]) =>
  key === "lines" ? [[x1, y1], [x2, y2]] : [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];

// As in the key file. An area without a name has its number for one.
function toText(key, list) {
  const label = (name) => (key === "ignore" && /^#\d+$/.test(name) ? "" : `${name}: `);
  return list.map(({ name, points }) => label(name) + points.join(" ")).join("; ");
}

export class Editor {
  // `refresh` fetches the state, and gives it to update().
  constructor(camera, refresh) {
    Object.assign(this, { camera, refresh, shapes: camera.shapes, saving: Promise.resolve(), unsent: 0 });
    this.stage = new Stage(camera, 15);
    this.stage.decorate = () => this.makeHandles();
    byId("view").replaceChildren(this.stage.caption, this.stage.element);
    byId("notice").hidden = true;

    Object.assign(this.stage.drawing, {
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.move(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: () => this.dropDrag(),
    });
    for (const key of KEYS) byId(`add-${key}`).onclick = () => this.begin(key);
    byId("finish").onclick = () => this.finish();
    byId("cancel").onclick = () => this.select(null);
    document.onkeydown = (event) => this.type(event);
    this.select(null);
  }

  close() {
    this.stage.close();
    this.isClosed = true;
    document.onkeydown = null;
  }

  update(camera) {
    this.camera = camera;
    if (!this.drag && this.unsent === 0) this.shapes = camera.shapes;
    if (!this.getSelected()) this.selected = null;
    this.show();
  }

  getSelected() {
    return this.selected && this.shapes[this.selected.key].list[this.selected.index];
  }

  // Showing

  show() {
    if (this.isClosed) return;
    const { draft, selected } = this;
    this.stage.update(this.camera, this.shapes);
    this.stage.element.dataset.mode = draft ? "draw" : selected ? "edit" : "pick";
    byId("tools").hidden = Boolean(draft);
    byId("drawing").hidden = !draft;
    byId("finish").disabled = !this.canFinish();
    byId("hint").textContent = HINTS[draft?.key ?? (selected ? "selected" : "none")];

    const listed = ["zones", "lines", "ignore"].flatMap((key) =>
      this.shapes[key].list.map(({ name }, index) => ({ key, index, name })));
    // Rows are kept while they can be, since one may be being typed in.
    if (this.listed !== JSON.stringify(listed)) byId("shapes").replaceChildren(...listed.map((at) => this.makeRow(at)));
    this.listed = JSON.stringify(listed);
    listed.forEach(({ key, index, name }, place) => {
      const row = byId("shapes").children[place];
      row.classList.toggle("selected", selected?.key === key && selected.index === index);
      row.querySelector("b").textContent = describeCount(this.camera, key, name);
    });
  }

  makeRow({ key, index, name }) {
    const button = (text, title, edit) =>
      html("button", { title, ariaLabel: `${title}: ${name}`, onclick: () => this.change(key, edit) }, text);
    const input = html("input", { value: name, ariaLabel: `Name of the ${NOUNS[key]}`, maxLength: 100 });
    input.onfocus = () => this.select({ key, index });
    input.onchange = () => {
      const wanted = input.value.trim();
      if (wanted !== name && this.checkName(key, wanted)) this.change(key, (list) => (list[index].name = wanted));
      else input.value = name;
    };
    return html("li", { className: key }, input, html("b"),
      key === "lines" && button("⇅", "Swap in and out", (list) => list[index].points.reverse()),
      button("×", "Delete", (list) => this.remove(list, index)));
  }

  makeHandles() {
    const key = (this.draft ?? this.selected)?.key;
    const points = this.draft?.points ?? this.getSelected()?.points;
    if (!points) return [];
    const group = svg("g", { class: `handles ${key}` });
    const addHandle = (point, r, data) => {
      const [cx, cy] = this.stage.toPixels(point);
      group.append(svg("circle", { cx, cy, r }), svg("circle", { class: "reach", cx, cy, r: r + 8, ...data }));
    };
    if (this.draft) {
      const outline = [...points, ...(this.draft.next ? [this.draft.next] : [])];
      group.append(svg("polygon", { points: outline.map((point) => this.stage.toPixels(point)) }));
    } else if (key !== "lines") {
      points.forEach(([x1, y1], index) => {
        const [x2, y2] = points[(index + 1) % points.length];
        addHandle([(x1 + x2) / 2, (y1 + y2) / 2], 3.5, { "data-after": index });
      });
    }
    points.forEach((point, index) => addHandle(point, 7, { "data-corner": index }));
    return [group];
  }

  tell(tone, text, ...more) {
    if (this.isClosed) return;
    Object.assign(byId("notice"), { className: tone, hidden: false });
    byId("notice").replaceChildren(html("span", {}, text), ...more);
  }

  // New shapes

  select(selected) {
    Object.assign(this, { selected, draft: null, drag: null });
    this.show();
  }

  begin(key) {
    let number = 1;
    while (this.shapes[key].list.some(({ name }) => name === `${NOUNS[key]} ${number}`)) number++;
    byId("new-name").value = `${NOUNS[key]} ${number}`;
    Object.assign(this, { selected: null, draft: { key, points: [] } });
    this.show();
    // On a phone, the keyboard would cover the picture.
    if (!matchMedia("(pointer: coarse)").matches) {
      byId("new-name").focus();
      byId("new-name").select();
    }
    this.stage.element.scrollIntoView({ block: "nearest" });
  }

  canFinish() {
    return Boolean(this.draft) && this.draft.points.length >= (this.draft.key === "lines" ? 2 : 3);
  }

  checkName(key, name) {
    const isTaken = this.shapes[key].list.some((shape) => shape.name === name);
    if (!name || name.includes(";")) this.tell("bad", "A name must have some text, and no semicolon.");
    else if (isTaken) this.tell("bad", `Another ${NOUNS[key]} has this name.`);
    else return true;
    return false;
  }

  finish() {
    const name = byId("new-name").value.trim();
    if (!this.canFinish() || !this.checkName(this.draft.key, name)) return;
    const { key, points } = this.draft;
    Object.assign(this, { draft: null, selected: { key, index: this.shapes[key].list.length } });
    this.change(key, (list) => list.push({ name, points }));
  }

  addCorner(point) {
    const { key, points } = this.draft;
    if (this.canFinish() && (this.isNear(point, points[0]) || this.isNear(point, points.at(-1)))) return this.finish();
    if (key === "lines" && points.length === 2) points.pop();
    if (!points.some((other) => this.isNear(point, other))) points.push(point);
    if (key === "lines") this.finish();
  }

  remove(list, index) {
    this.selected = null;
    list.splice(index, 1);
  }

  // The pointer and the keys

  locate(event) {
    const box = this.stage.element.getBoundingClientRect();
    // The border is hard to hit, and an object that it cuts stands on it.
    const along = (pixel, size) => (pixel < 6 ? 0 : pixel > size - 6 ? 1 : snap(pixel / size));
    return [along(event.clientX - box.left, box.width), along(event.clientY - box.top, box.height)];
  }

  isNear([x1, y1], [x2, y2], pixels = NEAR_PIXELS) {
    return Math.hypot(...this.stage.toPixels([x2 - x1, y2 - y1])) < pixels;
  }

  press(event) {
    if (event.button !== 0 || !event.isPrimary) return;
    const { corner, after } = event.target.dataset;
    const drag = { from: this.locate(event), corner, after };
    if (!this.draft && corner === undefined && after === undefined) {
      const picked = event.target.closest("[data-key]")?.dataset;
      const wasEditing = Boolean(this.selected);
      this.select(picked ? { key: picked.key, index: Number(picked.index) } : null);
      // A finger that lands on a shape may mean to scroll the page.
      if (!picked || (event.pointerType === "touch" && !wasEditing)) return;
    }
    this.drag = { ...drag, before: structuredClone((this.draft ?? this.getSelected()).points) };
    this.stage.drawing.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { drag, draft } = this;
    if (!event.isPrimary || !(drag || draft)) return;
    const point = this.locate(event);
    if (drag) drag.hasMoved ||= !this.isNear(drag.from, point, draft ? NEAR_PIXELS : 3);
    if (draft && drag?.hasMoved && drag.before.length === 0)
      Object.assign(draft, { points: span(draft.key, drag.from, point), next: null });
    else if (draft) draft.next = point;
    else if (drag.hasMoved) this.getSelected().points = reshape(drag, point);
    this.stage.draw();
  }

  // Returns the points to which the drag had led.
  dropDrag() {
    const shape = this.drag && (this.draft ?? this.getSelected());
    const points = shape?.points;
    if (shape) shape.points = this.drag.before;
    this.drag = null;
    return points;
  }

  release(event) {
    const { drag, draft, selected } = this;
    if (!drag || !event.isPrimary) return;
    const points = this.dropDrag();
    const setPoints = (wanted) => this.change(selected.key, (list) => (list[selected.index].points = wanted));
    const isSecondClick = this.click?.corner === drag.corner && event.timeStamp - this.click?.time < 400;
    this.click = isSecondClick ? null : { corner: drag.corner, time: event.timeStamp };
    if (draft && drag.hasMoved && drag.before.length === 0) {
      draft.points = points;
      this.finish();
    } else if (draft) {
      this.addCorner(this.locate(event));
      this.click = null;
    } else if (drag.hasMoved || drag.after !== undefined) {
      setPoints(reshape(drag, this.locate(event)));
    } else if (isSecondClick && drag.corner !== undefined && points.length > 3) {
      setPoints(points.filter((_, index) => index !== Number(drag.corner)));
    }
    this.show();
  }

  type(event) {
    const { selected } = this;
    if (byId("player").open) return;
    if (event.key === "Escape") {
      this.dropDrag();
      this.select(null);
    } else if (event.key === "Enter" && !event.target.matches("button, a")) {
      this.finish();
    } else if (event.key === "Delete" && selected && !this.drag && !event.target.matches("input")) {
      this.change(selected.key, (list) => this.remove(list, selected.index));
    }
  }

  // Saving

  // Changes are sent in turn, each with the revision that the one before it gave.
  change(key, edit) {
    const entry = this.shapes[key];
    const before = entry.list;
    entry.list = structuredClone(before);
    edit(entry.list);
    const text = toText(key, entry.list);
    const undo = () => {
      this.select(null);
      this.change(key, (list) => list.splice(0, Infinity, ...before));
    };
    this.unsent++;
    this.show();
    this.saving = this.saving.then(async () => {
      await this.send(key, entry, text, undo).catch(() => this.tell("bad", "The service does not answer. Try again."));
      if (--this.unsent === 0) await this.refresh();
    });
  }

  async send(key, entry, text, undo) {
    const path = `${apiOf(this.camera)}/${key}?revision=${entry.revision}`;
    const response = await request(path, { method: "PUT", body: text });
    const cause = await response.text();
    if (!response.ok) return this.tell("bad", sentence(cause));
    entry.revision = response.headers.get("Revision");
    const button = html("button", { onclick: undo }, "Undo");
    if (response.status === 200) return this.tell("good", "Saved to the key file.", button);
    const advice = "To keep it, put this line in the camera's group:";
    this.tell("warn", `In use until the service stops, but not saved: ${cause}. ${advice}`,
      html("code", {}, `${key}=${text}`), button);
  }
}

function reshape({ from, before, corner, after }, point) {
  const points = [...before];
  if (corner !== undefined) points[corner] = point;
  else if (after !== undefined) points.splice(Number(after) + 1, 0, point);
  if (corner !== undefined || after !== undefined) return points;
  const shift = [0, 1].map((axis) => {
    const values = before.map((each) => each[axis]);
    return Math.min(Math.max(point[axis] - from[axis], -Math.min(...values)), 1 - Math.max(...values));
  });
  return before.map(([x, y]) => [snap(x + shift[0]), snap(y + shift[1])]);
}
