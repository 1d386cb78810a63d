// One channel of one device within the view: what the store has, and what has come in since.

import { call } from "./api.js";
import { isFuture, isoTime, now, parseTime } from "./wording.js";

export class Track {
  /** Each covers `time` to `end`, with `min`, `mean` and `max`; `last` is the value that holds after it. */
  points = [];
  estimated = [];
  bucketMs = 0;
  #turn = 0;
  #meanwhile = [];

  /** `holds` says that the channel reports on change. `knownUntil` is set for a device that is not online. */
  constructor(channel, { device, holds, staleMs, knownUntil }) {
    Object.assign(this, { channel, device, holds, staleMs, knownUntil: knownUntil && parseTime(knownUntil) });
  }

  async load(view, count, background) {
    const turn = ++this.#turn;
    // A little more than the view, so that a line runs on to its edges.
    const margin = Math.min(this.staleMs ?? 0, view.span);
    const from = view.from - margin;
    const query = new URLSearchParams({ channel: this.channel, from: isoTime(from), points: count });
    if (!view.follows) query.set("to", isoTime(view.to + margin));
    this.#meanwhile = [];
    const reply = await call("GET", `/api/devices/${this.device}/series?${query}`, undefined, background);
    if (turn !== this.#turn) return;
    this.bucketMs = 1000 * reply.bucket_s;
    this.estimated = reply.estimated.map((span) => span.map(parseTime));
    this.points = reply.time.map((text, n) => {
      const [time, mean] = [parseTime(text), reply.mean[n]];
      return { time, end: time + this.bucketMs, min: reply.min[n], mean, max: reply.max[n], last: reply.last?.[n] ?? mean };
    });
    if (reply.before !== null) this.points.unshift(single(from, reply.before));
    this.#add(this.#meanwhile, view, count);
    this.#meanwhile = undefined;
  }

  append(times, values, view, count) {
    const readings = times.map((time, n) => single(time, values[n])).filter(({ mean }) => mean !== null);
    this.knownUntil = null;
    if (this.#meanwhile) this.#meanwhile = this.#meanwhile.concat(readings).slice(-5000);
    this.#add(readings, view, count);
  }

  #add(readings, view, count) {
    for (const reading of readings) {
      const last = this.points.at(-1);
      if (isFuture(reading.time)) continue; // from a wrong clock: it would hide all that follow
      if (reading.time <= (last?.count ? last.end : last?.time) || (!view.follows && last?.time > view.to)) continue;
      if (this.bucketMs && last?.count && reading.time - last.time < view.span / count) merge(last, reading);
      else this.points.push(reading);
    }
    while (this.points[1]?.time < view.from) this.points.shift();
  }

  /** The points in stretches without a gap. */
  runs() {
    const runs = [];
    for (const [n, point] of this.points.entries()) {
      if (!n || point.time - this.points[n - 1].end > (this.staleMs ?? Infinity)) runs.push([]);
      runs.at(-1).push(point);
    }
    return runs;
  }

  /** Until when the last value of a run is known to have held. */
  endOf(run) {
    const { end } = run.at(-1);
    return this.holds ? Math.max(end, Math.min(end + (this.staleMs ?? Infinity), this.knownUntil ?? now())) : end;
  }

  /** The point that stands for a moment, if any does. */
  at(time, steps, toleranceMs) {
    const index = this.points.findLastIndex((point) => point.time <= time);
    const [before, after] = [this.points[index], this.points[index + 1]];
    const nearest = !steps && after && !(time - before?.end < after.time - time) ? after : before;
    const distance = nearest && Math.max(nearest.time - time, time - nearest.end);
    return distance <= Math.max(this.staleMs ?? Infinity, toleranceMs) && time <= Math.max(now(), nearest.end) ? nearest : undefined;
  }
}

const single = (time, value) => ({ time, end: time, min: value, mean: value, max: value, last: value, count: 1 });

function merge(bucket, { time, mean: value }) {
  bucket.count++;
  bucket.mean += value / bucket.count - bucket.mean / bucket.count; // a difference could overflow
  Object.assign(bucket, { end: time, min: Math.min(bucket.min, value), max: Math.max(bucket.max, value), last: value });
}
