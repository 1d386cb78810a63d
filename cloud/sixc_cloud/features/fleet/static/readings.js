// Keeps every [data-reading] at its channel's latest value, by measurement time, and shows its age when it is old.

import { call } from "./api.js";
import { on } from "./live.js";
import { ago, isFuture, now, number, parseTime, state, writeTimes } from "./wording.js";

// Readings may wait on a metered link, so lateness alone does not yet mean a dead sensor.
const GRACE_MS = 120_000;
const USUAL_DELAY_MS = 15_000;
const latest = new Map();

/** A time in the future comes from a wrong clock, and outranks nothing. */
const outranks = (known, time) => known > time && !isFuture(parseTime(known));

function remember({ device, time, values }) {
  for (const [channel, line] of Object.entries(values)) {
    const row = line.findLastIndex((value) => value !== null);
    const key = `${device}/${channel}`;
    if (row >= 0 && !outranks(latest.get(key)?.time, time[row])) latest.set(key, { time: time[row], value: line[row] });
  }
  show(`[data-reading^="${device}/"]`);
  const heard = document.querySelector(`[data-device="${device}"] [data-heard] time`);
  if (heard && !outranks(heard.dateTime, time.at(-1))) {
    heard.dateTime = time.at(-1);
    writeTimes(heard.parentElement);
  }
}

/** For what the stream did not bring: a channel that reports on change may not speak again for days. */
export async function fetchLatest(device) {
  const { channels } = await call("GET", `/api/devices/${device}`, undefined, true).catch(() => ({ channels: {} }));
  for (const [name, { time, value }] of Object.entries(channels)) {
    if (time) remember({ device, time: [time], values: { [name]: [value] } });
  }
}

function show(selector = "[data-reading]") {
  for (const element of document.querySelectorAll(selector)) {
    const reading = latest.get(element.dataset.reading);
    if (reading && !outranks(element.dataset.time, reading.time) && reading !== element.shown) write(element, reading);
    showAge(element);
  }
}

function write(element, reading) {
  const { dataset } = element;
  const { time, value } = (element.shown = reading);
  const labels = dataset.labels && JSON.parse(dataset.labels);
  if (!dataset.time) element.querySelector("i")?.replaceChildren();
  dataset.time = time;
  if (labels) dataset.on = +(value > 0 && !labels.length);
  if (dataset.threshold) dataset.over = +(value > dataset.threshold);
  element.querySelector("b")?.replaceChildren(labels ? state(value, labels) : number(value));
  for (const button of element.querySelectorAll("[data-level]")) button.ariaPressed = value === +button.dataset.level;
}

function showAge(element) {
  const { time, staleS } = element.dataset;
  if (!time || !staleS) return;
  const overdueMs = now() - parseTime(time) - Math.max(1000 * staleS, USUAL_DELAY_MS);
  const [note, text] = [element.querySelector("i"), overdueMs > 0 ? ago(parseTime(time)) : ""];
  if (note.textContent !== text) note.textContent = text;
  element.classList.toggle("stale", overdueMs > GRACE_MS);
}

on("readings", remember);
document.addEventListener("refreshed", () => show());
setInterval(() => document.hidden || show(), 1000);
show();
