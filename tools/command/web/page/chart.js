// Counts by hour of the viewer's own time, as a chart and as CSV.

import { NO_HISTORY, apiOf, byId, formatNumber, getJson, html, sentence } from "./common.js";

const HOUR = 3600 * 1000;
const TYPES = { in: "in", out: "out", enter: "entered" };

let shown = { cameras: [] };
let period = null; // Its `from`, `hours` and `counts`.
let followsToday = true;
let latest = 0;

const pad = (number) => String(number).padStart(2, "0");
const toDay = (date) => `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())}`;
const getDays = () => Number(byId("span").value);
const startOf = (hour) => new Date(period.from.getTime() + hour * HOUR);

// Not every day has 24 hours.
function getMidnight(daysLater) {
  const [year, month, day] = byId("date").value.split("-").map(Number);
  return new Date(year, month - 1, day + daysLater);
}

export async function loadCounts(view = shown) {
  shown = view;
  if (followsToday) byId("date").value = toDay(new Date());
  if (!byId("date").validity.valid) return;
  byId("later").disabled = followsToday;
  const from = getMidnight(1 - getDays());
  const hours = Math.ceil((getMidnight(1) - from) / HOUR);
  const mine = ++latest;
  const answer = await getJson(`${apiOf(view.camera)}/counts?from=${from / 1000}&hours=${hours}`)
    .catch((error) => ({ counts: [], failure: sentence(error.message) }));
  if (mine !== latest) return;
  period = { from, hours, ...answer };
  listSeries();
  draw();
}

// A series is all lines, all zones, or one of either.
function findSeries({ source, name, type }) {
  const kind = type === "enter" ? "zones" : "lines";
  return [
    { value: kind, text: `All ${kind}` },
    { value: JSON.stringify([kind, source, name]), text: shown.cameras.length > 1 ? `${source} · ${name}` : name },
  ];
}

function listSeries() {
  const select = byId("series");
  const found = new Map(period.counts.flatMap(findSeries).map(({ value, text }) => [value, text]));
  const order = ([a], [b]) => a.startsWith("[") - b.startsWith("[") || a.localeCompare(b);
  const series = [...found].sort(order);
  select.hidden = series.length === 0;
  if (select.listed === JSON.stringify(series)) return;
  select.listed = JSON.stringify(series);
  const chosen = select.value;
  select.replaceChildren(...series.map(([value, text]) => html("option", { value, selected: value === chosen }, text)));
}

// The next even number with one leading digit, or with two for a small first digit.
function roundUp(most) {
  const step = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return Math.max([1, 2, 3, 4, 6, 8, 10].map((n) => n * step).find((top) => top >= most && top % 2 === 0), 4);
}

function showTotals(types, totals, caption) {
  const figures = types.map((type) =>
    html("span", { className: `figure ${type}` }, html("b", {}, formatNumber(totals[type] ?? 0)), TYPES[type]));
  byId("totals").replaceChildren(...figures, html("span", { className: "quiet" }, types.length > 0 && caption));
}

function labelHour(start) {
  if (getDays() === 1) return start.getHours() % 3 === 0 && start.toLocaleTimeString(undefined, { hour: "numeric" });
  return start.getHours() === 0 && start.toLocaleDateString(undefined, { weekday: "short", day: "numeric" });
}

function draw() {
  const rows = period.counts.filter((row) => findSeries(row).some(({ value }) => value === byId("series").value));
  const types = rows.length === 0 ? [] : rows[0].type === "enter" ? ["enter"] : ["in", "out"];
  const hours = Array.from({ length: period.hours }, () => ({}));
  const totals = {};
  for (const { hour, type, count } of rows)
    for (const sums of [hours[hour], totals]) sums[type] = (sums[type] ?? 0) + count;
  const top = roundUp(Math.max(...hours.flatMap(Object.values)));
  const showAll = () => showTotals(types, totals, getDays() === 1 ? "on this day" : "in this week");

  byId("bars").className = getDays() === 1 ? "" : "dense";
  byId("bars").replaceChildren(...hours.map((sums, hour) => {
    const start = startOf(hour);
    const bars = types.map((type) => html("i", { className: type }));
    bars.forEach((bar, i) => (bar.style.height = `${(100 * (sums[types[i]] ?? 0)) / top}%`));
    const onpointerenter = () =>
      showTotals(types, sums, `in the hour from ${start.toLocaleString(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" })}`);
    const label = labelHour(start);
    return html("div", { onpointerenter }, ...bars, label && html("span", {}, label));
  }));
  byId("bars").onpointerleave = (event) => event.pointerType === "touch" || showAll();
  byId("scale").replaceChildren(...[top, top / 2, 0].map((value) => html("span", {}, rows.length > 0 && formatNumber(value))));
  showAll();
  const isKept = shown.cameras.some((camera) => camera["has-history"]);
  byId("no-counts").textContent = rows.length ? "" : period.failure ?? (isKept ? "Nothing was counted in this period." : NO_HISTORY);
  byId("export").disabled = period.counts.length === 0;
}

// A spreadsheet would run a cell that starts like a formula. Some also split at semicolons and tabs.
function toCell(text) {
  const plain = text.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${plain.replaceAll('"', '""')}"`;
}

function toLocalHour(date) {
  const east = -date.getTimezoneOffset();
  const offset = `${east < 0 ? "-" : "+"}${pad(Math.floor(Math.abs(east) / 60))}:${pad(Math.abs(east) % 60)}`;
  return [`${toDay(date)} ${pad(date.getHours())}:${pad(date.getMinutes())}`, `UTC${offset}`];
}

function exportCsv() {
  const lines = [...period.counts].sort((a, b) => a.hour - b.hour).map(({ hour, source, name, type, label, count }) =>
    [...toLocalHour(startOf(hour)), ...[source, name, type, label].map(toCell), count].join(","));
  const text = ["\ufeffhour,time_zone,source,name,type,label,count", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  html("a", { href, download: `counts-${toDay(period.from)}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function chooseDay(day) {
  byId("date").value = day;
  followsToday = day >= toDay(new Date());
  loadCounts();
}

byId("series").onchange = draw;
byId("span").onchange = () => loadCounts();
byId("date").onchange = () => chooseDay(byId("date").value);
byId("earlier").onclick = () => chooseDay(toDay(getMidnight(-getDays())));
byId("later").onclick = () => chooseDay(toDay(getMidnight(getDays())));
byId("export").onclick = exportCsv;
