// How the cameras, the broker and the devices are doing.

import { STATES, byId, formatDuration, formatNumber, formatTime, html, sentence, showStatus } from "./common.js";

const RATE_SECONDS = 5;
const WARNING_SECONDS = 600;

let past = [];

function describeCamera(camera, now) {
  const [then] = past;
  const { stats = {}, "mqtt-stats": broker, "record-stats": recording } = camera;
  const rate = (field) => {
    const gain = stats[field] - then.cameras[camera.index].stats?.[field];
    return now > then.now && gain >= 0 ? formatNumber(gain / (now - then.now), 1) : "–";
  };
  const figures = [
    [rate("frames-in"), "frames/s"],
    [rate("frames-inferred"), "inferred/s"],
    [stats["latency-p50-ms"] ? `${formatNumber(stats["latency-p50-ms"])} ms` : "–", "latency"],
    [formatNumber(camera.dropped ?? 0), "dropped"],
  ];
  const isRecent = camera.warning && camera.state !== "down" && now - camera["warning-time"] < WARNING_SECONDS;
  const troubles = [
    camera.reason,
    broker && !broker.connected && "the MQTT broker is not connected",
    recording?.failures > 0 && `errors in recording: ${recording.failures}`,
    stats["frames-failed"] > 0 && `frames on which inference failed: ${formatNumber(stats["frames-failed"])}`,
    isRecent && `at ${formatTime(new Date(camera["warning-time"] * 1000))}: ${camera.warning}`,
  ];
  return html("li", {},
    html("div", { className: "row" }, showStatus(html("span"), ...STATES[camera.state]), html("b", {}, camera.name)),
    ...figures.map(([value, name]) => html("span", { className: "measure" }, html("b", {}, value), name)),
    ...troubles.filter(Boolean).map((text) => html("p", {}, sentence(text))));
}

export function showHealth(state, cameras) {
  past = [...past.filter(({ now, started }) => state.now - now < RATE_SECONDS && started === state.started), state];
  byId("health").replaceChildren(...cameras.map((camera) => describeCamera(camera, state.now)));
  byId("about").textContent = `Version ${state.version} · running for ${formatDuration(state.now - state.started)}`;
  const devices = state.cameras.find(({ stats }) => stats?.devices.length)?.stats.devices ?? [];
  byId("devices").textContent = devices
    .map(({ name, state: word, load }) => `${name}: ${word === "ready" ? `${formatNumber(load * 100)}% busy` : word}`)
    .join(" · ");

  const live = state.cameras.filter((camera) => camera.state === "up").length;
  const isAnyDown = state.cameras.some((camera) => camera.state === "down" || camera.reason);
  showStatus(byId("summary"), `${live} of ${state.cameras.length} live`, isAnyDown ? "bad" : live ? "good" : "warn");
}
