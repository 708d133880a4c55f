// What all parts of the page use. Names reach the page only as text nodes and attributes.

export const byId = (id) => document.getElementById(id);

export function html(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function svg(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// A page that was opened with a login in its address may not fetch addresses that inherit it.
const base = location.origin + location.pathname;

export function request(path, options = {}) {
  return fetch(new URL(path, base), { signal: AbortSignal.timeout(20000), ...options });
}

export async function getJson(path) {
  const response = await request(path);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The folder of one camera, or of all.
export const apiOf = (camera) => (camera ? `api/cameras/${camera.index}` : "api");

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

// Runs a task again and again, but not while the page is hidden.
export async function repeat(seconds, task) {
  for (;;) {
    if (!document.hidden) await task();
    await sleep(seconds);
  }
}

export const formatNumber = (value, digits = 0) =>
  value.toLocaleString(undefined, { maximumFractionDigits: digits });

export function formatDuration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function formatTime(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export const NO_HISTORY = "Nothing is being kept. Start the command with --database FILE, or with a key file.";

// What a zone or a line counts now.
export function describeCount(camera, key, name) {
  const counts = camera.counts?.[key]?.find((shape) => shape.name === name);
  if (!counts) return "";
  if (key === "zones") return formatNumber(counts.count);
  return `${formatNumber(counts.in)} in · ${formatNumber(counts.out)} out`;
}

export const STATES = {
  waiting: ["Waiting", ""],
  connecting: ["Connecting", "warn"],
  up: ["Live", "good"],
  down: ["Offline", "bad"],
  ended: ["Ended", ""],
};

export function showStatus(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  element.className = `status ${tone}`;
  return element;
}
