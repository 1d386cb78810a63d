// The page's one stream of events, and the parts of the page that follow it.
//
//   <section id="ID" data-refresh="alert status">   is fetched again after these events and after a reconnect
//   <p data-awaited><time>                          and once this time, within it, has come
//   <body data-live="device=a">                     narrows the stream; any one element may carry it
//
// Besides the cloud's events there is `tick`, every few seconds, for parts that age by themselves.

import { now, writeTimes } from "./wording.js";

const SILENCE_MS = 40_000; // the cloud pings every 15 s
const REFRESH_PAUSE_MS = 700;
const TICK_MS = 10_000;
const indicator = document.getElementById("connection");
const handlers = new Map([["hello", []], ["ping", []]]);
const due = new Set();
const shownAsOf = new Map();
let source, watchdog, refreshing;

/** `hello` comes with each connection: whatever happened before it has to be fetched. */
export function on(kind, handler) {
  if (!handlers.has(kind)) {
    handlers.set(kind, []);
    source?.addEventListener(kind, dispatch);
  }
  handlers.get(kind).push(handler);
  if (!source && !document.hidden) connect();
  else if (kind === "hello" && source?.readyState === EventSource.OPEN) queueMicrotask(handler); // it came too late for this one
}

const streamAddress = () => `/api/live?${document.querySelector("[data-live]")?.dataset.live ?? "readings="}`;

function connect() {
  source?.close();
  source = new EventSource(streamAddress());
  for (const kind of handlers.keys()) source.addEventListener(kind, dispatch);
  source.onerror = () => {
    show("lost", "Connection lost, retrying");
    if (source.readyState === EventSource.CLOSED) reconnectIn(3000, refreshSoon);
  };
  reconnectIn(SILENCE_MS);
}

function reconnectIn(delayMs, first = () => show("lost", "Connection lost, retrying")) {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => (first(), connect()), delayMs);
}

function dispatch(event) {
  show("live", "Live");
  reconnectIn(SILENCE_MS);
  const content = JSON.parse(event.data);
  for (const handler of handlers.get(event.type)) handler(content);
}

function show(state, text) {
  if (indicator && indicator.dataset.state !== state) {
    indicator.dataset.state = state;
    indicator.textContent = text;
  }
}

/** Replaces these parts, or else the whole content, with what the server renders now. */
export async function refresh(ids, background = false) {
  const askedAt = performance.now();
  const reply = await fetch(location.href, { headers: { Accept: "text/html", "X-Background": +background } });
  if (reply.redirected) return location.reload(); // signed out
  if (!reply.ok && !ids) return location.reload();
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  writeTimes(page);
  for (const id of ids ?? ["main"]) {
    const [old, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (!old || !fresh || Math.max(shownAsOf.get(id) ?? 0, shownAsOf.get("main") ?? 0) > askedAt) continue;
    shownAsOf.set(id, askedAt);
    if (old.isEqualNode(fresh)) continue;
    if (ids && inUse(old)) refreshSoon(id);
    else replace(old, fresh);
  }
  document.dispatchEvent(new CustomEvent("refreshed", { detail: { ids: ids ?? ["main"], askedAt } }));
  if (source && !source.url.endsWith(streamAddress()) && !document.hidden) connect();
}

const inUse = (part) => part.querySelector("dialog[open], details.menu[open], :is(input, select, textarea):focus, :active");

function replace(old, fresh) {
  const FOCUSABLE = "a, button, summary";
  const focused = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  for (const open of old.querySelectorAll("details[id][open]")) {
    fresh.querySelector(`#${CSS.escape(open.id)}`)?.setAttribute("open", "");
  }
  old.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

/** At once, unless a refresh has just run: a storm of events costs about one request a second. */
export function refreshSoon(...ids) {
  for (const id of ids) due.add(id);
  refreshing ??= Promise.resolve().then(async () => {
    const wanted = [...due];
    due.clear();
    await refresh(wanted, true).catch(() => {}); // the indicator tells of it, and the next hello catches up
    await new Promise((resolve) => setTimeout(resolve, REFRESH_PAUSE_MS));
    refreshing = undefined;
    if (due.size) refreshSoon();
  });
}

export function followEvents() {
  for (const part of document.querySelectorAll("[data-refresh]")) {
    for (const kind of ["hello", ...part.dataset.refresh.split(" ")]) on(kind, () => refreshSoon(part.id));
  }
}

setInterval(() => {
  for (const time of document.hidden ? [] : document.querySelectorAll("[data-awaited] time")) {
    if (Date.parse(time.dateTime) < now()) refreshSoon(time.closest("[data-refresh]").id);
  }
}, 1000);
setInterval(() => document.hidden || handlers.get("tick")?.forEach((handler) => handler()), TICK_MS);

// Browsers allow six connections to a host, so tabs in the background give theirs up.
document.addEventListener("visibilitychange", () => {
  clearTimeout(watchdog);
  source?.close();
  if (!document.hidden && handlers.get("hello").length) connect();
});
