// Follows the service, and shows all cameras or, after #NAME, one with its editor.

import { loadCounts } from "./chart.js";
import { byId, getJson, html, repeat, showStatus, sleep } from "./common.js";
import { Editor } from "./editor.js";
import { loadEvents } from "./events.js";
import { showHealth } from "./health.js";
import { Stage } from "./stage.js";

let state = null;
let tiles = [];
let editor = null;
let latest = 0;

const linkTo = ({ name }) => `#${encodeURIComponent(name)}`;
const listNames = ({ cameras }) => JSON.stringify(cameras.map(({ name }) => name));

function getView() {
  const { cameras } = state;
  const camera = cameras.length === 1 ? cameras[0] : cameras.find((each) => linkTo(each) === location.hash);
  return { camera, cameras: camera ? [camera] : cameras };
}

async function refresh() {
  const mine = ++latest;
  const fresh = await getJson("api/state").catch(() => null);
  if (mine !== latest) return;
  document.body.classList.toggle("lost", !fresh);
  if (!fresh) return showStatus(byId("summary"), "No connection", "bad");
  if (state && listNames(state) !== listNames(fresh)) return location.reload();
  state = fresh;
  state.cameras.forEach((camera, index) => (camera.index = index));
  tiles.forEach((tile, index) => tile.update(state.cameras[index], state.cameras[index].shapes));
  editor?.update(state.cameras[editor.camera.index]);
  showHealth(state, getView().cameras);
}

function showView() {
  const view = getView();
  const { camera } = view;
  for (const old of [...tiles, editor]) old?.close();
  byId("camera").hidden = !camera;
  byId("grid").hidden = Boolean(camera);
  editor = camera ? new Editor(camera, refresh) : null;
  tiles = camera ? [] : state.cameras.map((each) => new Stage(each, 5));
  byId("grid").replaceChildren(...tiles.map((tile) =>
    html("a", { className: "card", href: linkTo(tile.camera) }, tile.caption, tile.element)));

  const tab = (text, href, isCurrent) => html("a", { href, className: isCurrent ? "current" : "" }, text);
  const tabs = [tab("All cameras", "#", !camera), ...state.cameras.map((each) => tab(each.name, linkTo(each), each === camera))];
  byId("tabs").replaceChildren(...(state.cameras.length > 1 ? tabs : []));
  document.title = camera ? `${camera.name} · tidlinfer` : "tidlinfer";
  showHealth(state, view.cameras);
  loadCounts(view);
  loadEvents(view);
}

for (await refresh(); !state; await refresh()) await sleep(1);
showView();
window.onhashchange = () => {
  showView();
  scrollTo(0, 0);
};
repeat(0.7, refresh);
repeat(3, () => loadEvents(getView()));
repeat(15, () => loadCounts(getView()));
