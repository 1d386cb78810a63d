// The range of time on show. It lives in the address, as ?last=15m, ?last=all or ?from=…&to=….

import { isoTime, now, parseTime } from "./wording.js";

const UNITS_MS = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, y: 365 * 864e5 };
// A young device opens on a short range, which widens before its first readings leave it.
const GROWTH = { "1m": "5m", "5m": "15m" };
const SHORTEST_MS = 2;
const LONGEST_MS = 50 * UNITS_MS.y;

export class View extends EventTarget {
  /** `extent` is the time that has data; `aheadMs` how far a forecast reaches. */
  constructor(home, extent, aheadMs) {
    super();
    Object.assign(this, { home, extent, aheadMs });
    this.#read();
    addEventListener("popstate", () => this.#changed());
  }

  get span() {
    return this.to - this.from;
  }

  /** Whether it moves on by itself, as time passes or data comes. */
  get follows() {
    return Boolean(this.last);
  }

  /** As the API takes a range. */
  get query() {
    return `from=${isoTime(this.from)}&to=${this.follows ? "" : isoTime(this.to)}`;
  }

  /** The place of a moment, from 0 at the left edge to 1 at the right. */
  share(ms) {
    return (ms - this.from) / this.span;
  }

  at(share) {
    return this.from + share * this.span;
  }

  advance() {
    if (this.last === "all") {
      const margin = Math.max((this.extent[1] - this.extent[0]) / 200, SHORTEST_MS);
      [this.from, this.to] = [this.extent[0] - margin, this.extent[1] + margin];
    } else if (this.last) {
      if (this.isHome && now() - this.extent[0] > lengthOf(this.last)) this.last = GROWTH[this.last] ?? this.last;
      const span = lengthOf(this.last);
      [this.from, this.to] = [now() - span, now() + Math.min(this.aheadMs, span / 2)];
    }
  }

  /** With no range, it goes back to the page's own. Steps of one gesture `replace` each other in the history. */
  show(range = {}, replace = false) {
    const query = new URLSearchParams(location.search);
    for (const key of ["last", "from", "to"]) range[key] ? query.set(key, range[key]) : query.delete(key);
    const address = query.size ? `?${query}`.replaceAll("%3A", ":") : location.pathname;
    history[replace ? "replaceState" : "pushState"](null, "", address);
    this.#changed();
  }

  between(from, to, replace) {
    const spare = (Math.min(Math.max(to - from, SHORTEST_MS), LONGEST_MS) - (to - from)) / 2;
    this.show({ from: isoTime(from - spare), to: isoTime(to + spare) }, replace);
  }

  zoom(factor, about = 0.5, replace = false) {
    const [centre, span] = [this.at(about), this.span * factor];
    const beyond = Math.max(0, centre + (1 - about) * span - Math.max(this.to, this.#end));
    this.between(centre - about * span - beyond, centre + (1 - about) * span - beyond, replace);
  }

  pan(share) {
    const step = Math.min(share * this.span, Math.max(0, this.#end - this.to));
    if (step) this.between(this.from + step, this.to + step);
  }

  get #end() {
    return Math.max(now() + this.aheadMs, this.extent[1]);
  }

  #changed() {
    this.#read();
    this.dispatchEvent(new Event("change"));
  }

  #read() {
    const asked = Object.fromEntries(new URLSearchParams(location.search));
    const valid = asked.last === "all" || lengthOf(asked.last) || parseTime(asked.from) < parseTime(asked.to);
    this.isHome = !valid;
    const { last, from, to } = valid ? asked : this.home;
    this.last = last === "all" || lengthOf(last) ? last : undefined;
    [this.from, this.to] = [parseTime(from), parseTime(to)];
    this.advance();
  }
}

function lengthOf(text = "") {
  const [, count, unit] = text.match(/^(\d{1,4})([smhdy])$/) ?? [];
  return Math.min(count * UNITS_MS[unit], LONGEST_MS);
}
