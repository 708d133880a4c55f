// The latest events, and the pictures and clips of `--events`.

import { NO_HISTORY, apiOf, byId, formatDuration, formatTime, getJson, html, sentence } from "./common.js";

const MOST_CAPTURES = 24;
const MOST_EVENTS = 12;

let latest = 0;
let cards = new Map();

function describe({ type, name, label, dwell, count }) {
  const lasted = dwell === undefined ? "" : ` after ${formatDuration(dwell)}`;
  const phrases = {
    track: label,
    in: `${label} went in at ${name}`,
    out: `${label} went out at ${name}`,
    enter: `${label} entered ${name}`,
    exit: `${label} left ${name}${lasted}`,
    loiter: `${label} is still in ${name}${lasted}`,
    queue: `queue of ${count} at ${name}`,
    "queue-end": `queue at ${name} ended${lasted}`,
  };
  return phrases[type] ?? type;
}

function play(capture, path) {
  byId("player-title").textContent = `${describe(capture)} · ${formatTime(new Date(capture.time))}`;
  const picture = html("img", { src: `${path}.jpg`, alt: describe(capture) });
  // A clip may hold several events.
  const start = Math.max((capture.clip_offset ?? 0) - 3, 0).toFixed(1);
  const video = capture.clip && html("video", { src: `${path}.mp4#t=${start}`, controls: true, autoplay: true, muted: true, playsInline: true });
  // Not every browser plays H.265 or Motion JPEG.
  if (video) video.onerror = () => video.replaceWith(picture);
  const link = video && html("a", { href: `${path}.mp4`, download: "" }, "Download the clip");
  byId("media").replaceChildren(video || picture, link || "");
  byId("player").showModal();
}

function makeCard(capture, camera, place) {
  const path = `${apiOf(camera)}/captures/${capture.id}`;
  return html("button", { className: "capture", onclick: () => play(capture, path) },
    html("img", { loading: "lazy", alt: "", src: `${path}.jpg` }),
    capture.clip && html("i", { title: "It has a clip" }, "▶"),
    html("span", {}, describe(capture)),
    html("span", { className: "quiet" }, formatTime(new Date(capture.time)) + place));
}

export async function loadEvents({ camera, cameras }) {
  const mine = ++latest;
  const { events, captures, failure } = await getJson(`${apiOf(camera)}/events`)
    .catch((error) => ({ events: [], captures: [], failure: sentence(error.message) }));
  if (mine !== latest) return;
  const newest = (rows, most) => rows.sort((a, b) => b.time.localeCompare(a.time) || b.id - a.id).slice(0, most);
  const placeOf = ({ source }) => (cameras.length > 1 ? ` · ${source}` : "");

  // A card is kept, so that its picture is fetched once.
  const before = cards;
  cards = new Map(newest(captures.filter(({ snapshot }) => snapshot), MOST_CAPTURES).map((capture) => {
    const key = JSON.stringify([capture, placeOf(capture)]);
    const owner = cameras.find(({ name }) => name === capture.source);
    return [key, before.get(key) ?? makeCard(capture, owner, placeOf(capture))];
  }));
  if ([...cards.keys()].join() !== [...before.keys()].join()) byId("captures").replaceChildren(...cards.values());

  byId("events").replaceChildren(...newest(events, MOST_EVENTS).map((event) =>
    html("li", { className: event.type },
      html("span", {}, describe(event), html("span", { className: "quiet" }, placeOf(event))),
      html("time", { className: "quiet" }, formatTime(new Date(event.time))))));
  const isKept = cameras.some((each) => each["has-history"]);
  const nothing = failure ?? (isKept ? "Nothing has happened yet. Events come from zones and lines." : NO_HISTORY);
  byId("no-events").textContent = events.length + cards.size > 0 ? "" : nothing;
}

byId("close").onclick = () => byId("player").close();
byId("player").onclose = () => byId("media").replaceChildren();
