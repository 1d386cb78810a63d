// One channel's row of the timeline: a chart with its band for numbers, a bar for states.

import { area, axis, colour, line, plot } from "./plots.js";
import { Track } from "./track.js";
import { isoTime, number, parseTime, state } from "./wording.js";

const AXIS_PX = 48; // --axis in timeline.css
const FEWEST_POINTS = 100;
const DOTTED_UP_TO = 60;

/** An element that covers a stretch of the view; none if the stretch lies outside. */
export function stretch(view, from, to, className, text = "", tag = "div") {
  if (to < view.from || from > view.to) return [];
  const [left, right] = [Math.max(0, view.share(from)), Math.min(1, view.share(to))];
  const element = Object.assign(document.createElement(tag), { className, title: text });
  Object.assign(element.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
  if (text) element.append(Object.assign(document.createElement("span"), { textContent: text }));
  return [element];
}

export class Lane {
  visible = false;
  outdated = true;

  constructor(element, view, devices) {
    Object.assign(this, JSON.parse(element.dataset.lane), { element, view });
    this.tracks = this.sources.map((source) => new Track(this.channel, source));
    this.series = this.sources.map(({ device }) => devices.indexOf(device));
    this.marks = element.querySelector(".marks");
  }

  /** About one point for every two pixels. */
  get count() {
    return Math.max(FEWEST_POINTS, Math.round(this.marks.clientWidth / 2));
  }

  async load(background) {
    [this.outdated, this.loading] = [false, true];
    // The cloud spreads the points over the part of the range that has data.
    const { from, to, span, extent } = this.view;
    const filled = this.isState ? 1 : (Math.min(to, extent[1]) - Math.max(from, extent[0])) / span;
    const count = Math.max(FEWEST_POINTS, Math.round(this.count * filled));
    try {
      await Promise.all(this.tracks.map((track) => track.load(this.view, count, background)));
      this.problem = "";
    } catch (error) {
      [this.outdated, this.problem] = [true, error.message];
    }
    this.loading = false;
    this.draw();
  }

  take(device, times, values) {
    const track = this.tracks.find((each) => each.device === device);
    if (this.forecast && `${this.forecast.model}.value` in values) {
      for (const part of ["value", "low", "high"]) this.forecast[part] = values[`${this.forecast.model}.${part}`].at(-1);
      this.forecast.time = isoTime(times.at(-1));
    }
    if (!track || !values[this.channel]) return;
    const isLate = times[0] >= this.view.from && times[0] < track.points.at(-1)?.time;
    if (this.visible) track.append(times, values[this.channel], this.view, this.count);
    this.outdated ||= isLate || !this.visible || track.points.length > 2 * this.count;
  }

  draw() {
    if (!this.visible) return;
    const shown = this.tracks.flatMap(({ points }) => points.filter((p) => p.end >= this.view.from && p.time <= this.view.to));
    const marks = this.tracks.flatMap((track, row) => [...this.#marks(track), ...(this.isState ? this.#states(track, row) : [])]);
    const holds = this.tracks.some((track) => track.holds && track.points.length);
    const note = this.problem || (this.problem === "" && !shown.length && !holds ? "No readings in this range" : "");
    this.marks.replaceChildren(...marks, ...(note ? stretch(this.view, -Infinity, Infinity, "note", note) : []));
    if (this.isState) return;
    const extremes = [Math.min(...shown.map((p) => p.min)), Math.max(...shown.map((p) => p.max))];
    this.element.querySelector("[data-extremes]").textContent = shown.length ? extremes.map(number).join(" to ") : "";
    plot(this.element.querySelector(".plot"), () => this.#chart());
  }

  /** Shows the values at a moment in the lane's head. */
  point(time) {
    for (const [n, slot] of this.element.querySelectorAll(".pointed").entries()) {
      const track = this.tracks[n];
      const point = track.at(time, this.isState || track.holds, (2 * this.view.span) / this.count);
      const value = point && (time > point.end ? point.last : point.mean);
      const mixed = point && point.min !== point.max && time <= point.end;
      const text = this.isState ? (mixed ? "Changing" : state(value, this.labels)) : number(value);
      const spread = mixed && !this.isState ? `${number(point.min)} to ${number(point.max)}` : "";
      for (const [k, part] of [text, this.unit, spread].entries()) slot.children[k].textContent = part;
    }
  }

  #marks(track) {
    const runs = this.isWaveform || this.tracks.length > 1 ? [] : track.runs();
    return [
      ...runs.slice(1).flatMap((run, n) => stretch(this.view, track.endOf(runs[n]), run[0].time, "gap", "No readings")),
      ...track.estimated.flatMap(([from, to]) => stretch(this.view, from, to, "estimated", "Estimated times")),
    ];
  }

  #states(track, row) {
    return track.runs().flatMap((run) => spells(run, track.endOf(run))).flatMap(({ from, to, value }) => {
      const look = value === null ? "mixed" : this.labels.length ? `label series-${value % 6}` : value ? "on" : "off";
      const bars = stretch(this.view, from, to, `state ${look}`, value === null ? "Changing" : state(value, this.labels));
      for (const bar of bars) bar.style.setProperty("--row", row);
      return bars;
    });
  }

  #chart() {
    const traces = [...this.tracks.flatMap((track, n) => tracesOf(track, this.series[n])), ...this.#cone()];
    const values = [...traces.flatMap(({ y }) => y), ...(this.threshold === null ? [] : [0, this.threshold])].filter(Number.isFinite);
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
    const margin = 0.08 * high - 0.08 * low || Math.abs(high) * 0.05 || 0.08;
    const top = high || low ? Math.min(high + margin, Number.MAX_VALUE) : 1; // a channel that stays at zero lies at the bottom
    const levels = this.threshold === null ? this.limits.map((y) => [y, "Limit"]) : [[this.threshold, "Threshold"]];
    const shapes = levels.filter(([y]) => y >= low - margin && y <= high + margin).map(([y, name]) => ({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y,
      line: { color: colour("critical"), width: 1, dash: "4px,3px" },
      label: { text: ` ${name} ${number(y)}`, textposition: "start", yanchor: y > (low + high) / 2 ? "top" : "bottom", font: { color: colour("critical"), size: 10 } },
    }));
    const layout = {
      margin: { l: AXIS_PX, r: 0, t: 6, b: 6, pad: 5, autoexpand: false },
      xaxis: { type: "linear", visible: false, range: [this.view.from, this.view.to] },
      yaxis: axis({ type: "linear", visible: values.length > 0, range: [Math.max(low - margin, -Number.MAX_VALUE), top], nticks: 5 }),
      shapes,
    };
    return { traces, layout };
  }

  /** From the latest reading to the forecast's horizon, widening to its band. */
  #cone() {
    const { aheadMs, value, low, high } = this.forecast ?? {};
    const [time, from] = [parseTime(this.forecast?.time), this.tracks[0].points.at(-1)];
    if (!time || !from || time > this.view.to || time + aheadMs < from.end) return [];
    const [start, end] = [from.end, time + aheadMs];
    return [area([start, end, end], [from.last, high, low]), line([start, end], [from.last, value], 0, { dash: "3px,3px" })];
  }
}

/** Stretches of one value, or of null where a bucket holds several. */
function spells(run, end) {
  const found = [];
  const begin = (from, value) => {
    if (found.length) found.at(-1).to = from;
    if (found.at(-1)?.value !== value) found.push({ from, to: from, value });
  };
  for (const [n, point] of run.entries()) {
    begin(point.time, point.min === point.max ? point.min : null);
    const holdsOn = (run[n + 1]?.time ?? end) - point.end > 0.01 && Number.isInteger(point.last);
    if (point.min !== point.max && holdsOn) begin(point.end, point.last);
  }
  found.at(-1).to = end;
  return found;
}

function tracesOf(track, series) {
  const [mean, band, dots] = [0, 1, 2].map(() => ({ x: [], y: [] }));
  const add = (to, pairs) => [...pairs, [null, null]].forEach(([x, y]) => (to.x.push(x), to.y.push(y)));
  const middle = (point) => (point.time + point.end) / 2;
  for (const run of track.runs()) {
    const centres = run.map((point) => [middle(point), point.mean]);
    const steps = () => [...run.flatMap((p) => [[p.time, p.mean], [p.end, p.last]]), [track.endOf(run), run.at(-1).last]];
    add(mean, track.holds ? steps() : centres);
    if (!track.holds && (run.length === 1 || track.points.length <= DOTTED_UP_TO)) add(dots, centres);
    if (!track.bucketMs) continue;
    // Flat across each bucket, so that a spike of one reading is as wide as a bucket.
    const edge = (key) => run.flatMap((point) => [[point.time, point[key]], [point.end, point[key]]]);
    add(band, [...edge("max"), ...edge("min").reverse()]);
  }
  const marker = { color: colour(`series-${series}`), size: 4 };
  return [
    area(band.x, band.y, series),
    line(mean.x, mean.y, series, { shape: track.holds ? "hv" : "linear" }),
    { ...dots, mode: "markers", marker },
  ].filter(({ x }) => x.length);
}
