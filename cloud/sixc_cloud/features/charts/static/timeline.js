// Charts on one time axis: it loads the lanes in sight, keeps them live, and catches up after a lost connection.

import { call } from "./api.js";
import { steer } from "./gestures.js";
import { Labelling } from "./labelling.js";
import { Lane, stretch } from "./lane.js";
import { on } from "./live.js";
import { onTheme } from "./plots.js";
import { fetchLatest } from "./readings.js";
import { ticks } from "./ticks.js";
import { View } from "./view.js";
import { followWaveform } from "./waveform.js";
import { duration, isoTime, localTime, moment, now, parseTime } from "./wording.js";

const BEAT_MS = 1000;
const RELOAD_PAUSE_MS = 2000;
const TICK_PX = 76;
const LABEL_PX = 140;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

class Timeline {
  alerts = new Map();
  behind = new Set();
  drawnAt = 0;
  reloadedAt = 0;

  constructor(root, { devices, home, extent, mark }) {
    const elements = [...root.querySelectorAll("[data-lane]")];
    const aheadMs = Math.max(...elements.map(({ dataset }) => JSON.parse(dataset.lane).forecast?.aheadMs ?? 0));
    this.view = new View(home, extent?.map(parseTime) ?? [now(), now()], aheadMs);
    this.lanes = elements.map((element) => new Lane(element, this.view, devices));
    Object.assign(this, { root, devices, mark: mark && parseTime(mark) });
    this.part = (selector) => root.querySelector(selector);

    if (this.part("[data-labels-lane]")) this.labelling = new Labelling(root, this.view, devices[0]);
    steer(root, this.view, (share) => ((this.cursor = share), this.#drawCursor()), this.labelling);
    this.#watchLanes();
    this.#watchDates();
    this.view.addEventListener("change", () => this.#reload(false));
    new ResizeObserver(() => this.draw()).observe(this.part(".ticks"));
    onTheme(() => this.draw());
    on("hello", () => {
      devices.forEach(fetchLatest);
      this.#reload(true);
    });
    on("backlog", ({ device }) => {
      this.behind.add(device);
      for (const lane of this.lanes) lane.outdated = true;
    });
    on("readings", (event) => this.#take(event));
    on("alert", (alert) => {
      if (devices.includes(alert.device) && alert.kind === "device") this.alerts.set(alert.id, alert);
      this.#drawAlerts();
    });
    setInterval(() => document.hidden || this.#beat(), BEAT_MS);
  }

  draw() {
    this.view.advance();
    [this.drawnAt, this.hasNews] = [now(), false];
    this.#drawAxis();
    this.#drawAlerts();
    this.labelling?.draw();
    this.#drawCursor();
    for (const lane of this.lanes) lane.draw();
    for (const button of this.root.querySelectorAll("[data-last]")) button.ariaPressed = button.dataset.last === this.view.last;
    for (const link of this.root.querySelectorAll("[data-export]")) {
      const address = new URL(link.href);
      for (const end of ["from", "to"]) address.searchParams.set(end, isoTime(this.view[end]));
      link.href = address;
    }
  }

  #watchLanes() {
    const observer = new IntersectionObserver((entries) => {
      for (const { target, isIntersecting } of entries) {
        const lane = this.lanes.find(({ element }) => element === target);
        lane.visible = isIntersecting;
        if (isIntersecting) lane.outdated ? this.#load(lane, false) : lane.draw();
      }
    }, { rootMargin: "200px" });
    for (const { element } of this.lanes) observer.observe(element);
  }

  #watchDates() {
    const form = this.part("[data-dates]");
    const menu = form.closest("details");
    menu.addEventListener("toggle", () => ["from", "to"].forEach((end) => (form.elements[end].value = localTime(this.view[end]))));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.view.between(...["from", "to"].map((end) => +new Date(form.elements[end].value)).sort((a, b) => a - b));
      menu.open = false;
    });
  }

  async #load(lane, background) {
    await lane.load(background);
    if (!lane.isState && !lane.tracks[0].holds) this.#extend(lane.tracks[0].points.at(-1)?.time ?? -Infinity);
    this.#drawCursor();
    const bucketMs = Math.max(...this.lanes.flatMap(({ visible, tracks }) => tracks.map((track) => visible * track.bucketMs)));
    const detail = bucketMs ? `Mean of each ${duration(bucketMs / 1000)}, with a band from minimum to maximum.` : "Every reading is drawn.";
    this.part("[data-resolution]").textContent = `${detail} Times are local (${ZONE}).`;
  }

  #reload(background) {
    this.draw();
    for (const lane of this.lanes) {
      lane.outdated = true;
      if (lane.visible) this.#load(lane, background);
    }
    this.labelling?.load();
    for (const device of this.devices) {
      call("GET", `/api/alerts?device=${device}&${this.view.query}`).then((alerts) => {
        for (const alert of alerts) if (!this.alerts.get(alert.id)?.resolved_at) this.alerts.set(alert.id, alert);
        this.#drawAlerts();
      }, () => {}); // the lanes say what is wrong
    }
  }

  #take({ device, time, values }) {
    const times = time.map(parseTime);
    for (const lane of this.lanes) lane.take(device, times, values);
    const { follows, to } = this.view;
    const shown = this.lanes.filter(({ channel }) => channel in values);
    if (shown.some(({ isState }) => !isState)) this.#extend(times.at(-1));
    this.hasNews ||= shown.length > 0 && (follows || times[0] <= to);
  }

  #extend(time) {
    this.hasNews ||= time > this.view.extent[1] && this.view.last === "all";
    this.view.extent[1] = Math.max(this.view.extent[1], time);
  }

  /** Redraws once the picture would have moved by a pixel, and for new readings at least every few seconds. */
  #beat() {
    const [waitedMs, pixelMs] = [now() - this.drawnAt, this.view.span / this.part(".ticks").clientWidth];
    const moves = this.view.follows && this.view.last !== "all";
    if ((moves && waitedMs > pixelMs) || (this.hasNews && waitedMs > Math.min(pixelMs, 5000))) this.draw();
    if (now() - this.reloadedAt < RELOAD_PAUSE_MS || this.lanes.some((lane) => lane.loading)) return;
    this.reloadedAt = now();
    this.behind.forEach(fetchLatest);
    this.behind.clear();
    for (const lane of this.lanes) if (lane.visible && lane.outdated) this.#load(lane, true);
  }

  #drawAxis() {
    const { view } = this;
    const found = ticks(view.from, view.to, Math.max(3, this.part(".ticks").clientWidth / TICK_PX));
    const inside = found.filter(([time]) => Math.abs(view.share(time) - 0.5) < 0.5 - 24 / this.part(".ticks").clientWidth);
    this.part(".ticks").replaceChildren(...inside.flatMap(([time, label]) => stretch(view, time, time, "tick", label)));
    this.part(".rules").replaceChildren(...found.flatMap(([time]) => stretch(view, time, time, "rule")));
    this.part("[data-range]").textContent = DATE.formatRange(view.from, view.to);
  }

  #drawAlerts() {
    const [bars, shades, rowEnds] = [[], [], []];
    for (const alert of [...this.alerts.values()].sort((a, b) => a.fired_at.localeCompare(b.fired_at))) {
      const [from, to] = [parseTime(alert.fired_at), alert.resolved_at ? parseTime(alert.resolved_at) : now()];
      const name = this.devices.length > 1 ? `${alert.device}: ${alert.rule}` : alert.rule;
      for (const bar of stretch(this.view, from, to, `state alert ${alert.severity}`, name, "a")) {
        const free = rowEnds.findIndex((end) => end <= from);
        const row = free < 0 ? Math.min(rowEnds.length, 3) : free;
        rowEnds[row] = to;
        Object.assign(bar, { href: `/alerts/${alert.id}`, title: `${name} (${alert.severity}), ${moment(from)}` });
        bar.style.setProperty("--row", row);
        bars.push(bar);
        shades.push(...stretch(this.view, from, to, `shade ${alert.severity}`));
      }
    }
    this.part(".spans").replaceChildren(...shades);
    const lane = this.part("[data-alerts]");
    lane.hidden = !bars.length;
    lane.style.setProperty("--rows", rowEnds.length);
    // A link that is replaced between press and release loses its click, and a focused one the keyboard.
    if (!lane.querySelector("a:active, a:focus")) lane.querySelector(".marks").replaceChildren(...bars);
  }

  #drawCursor() {
    const time = this.cursor === undefined ? this.mark : this.view.at(this.cursor);
    const share = this.view.share(time ?? NaN);
    const shown = share >= 0 && share <= 1;
    const [cursor, label] = [this.part(".cursor"), this.part("output")];
    cursor.hidden = label.hidden = !shown;
    this.root.classList.toggle("pointing", shown);
    const width = this.part(".ticks").clientWidth;
    for (const tick of this.part(".ticks").children) {
      const distance = (parseFloat(tick.style.left) / 100 - share) * width - (0.5 - share) * LABEL_PX;
      tick.hidden = shown && Math.abs(distance) < (LABEL_PX + 60) / 2;
    }
    if (!shown) return;
    cursor.style.left = label.style.left = `${100 * share}%`;
    label.style.translate = `${-100 * share}%`;
    label.textContent = moment(time, this.view.span < 6e4);
    for (const lane of this.lanes) if (lane.visible) lane.point(time);
  }
}

const root = document.querySelector("[data-timeline]");
if (root) {
  const settings = JSON.parse(root.dataset.timeline);
  const timeline = root.querySelector("[data-lane]") && new Timeline(root, settings);
  const waveform = document.getElementById("waveform");
  if (timeline && waveform) followWaveform(waveform, timeline.view);
  // A sensor that was not there when the page was made needs a lane.
  const isNew = (name) => !settings.channels.includes(name) && !name.startsWith("agent.");
  on("readings", ({ values }) => Object.keys(values).some(isNew) && location.reload());
  if (!timeline) on("backlog", () => location.reload());
}
