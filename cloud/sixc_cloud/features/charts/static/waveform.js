// The last stretch of a fast channel before the end of the view, and its spectrum.

import { call } from "./api.js";
import { on } from "./live.js";
import { axis, colour, line, onTheme, plain, plot } from "./plots.js";
import { isoTime, moment, number, parseTime } from "./wording.js";

const RELOAD_PAUSE_MS = 2000;
const SAMPLES_IN_SIGHT = 320; // more would merge into a block; a double-click shows all

export function followWaveform(card, view) {
  const [choice, summary, earlier] = ["select", "[data-summary]", "[data-earlier]"].map((each) => card.querySelector(each));
  let wave, before, outdated, turn = 0;

  async function load(background) {
    const query = new URLSearchParams({ channel: choice.value });
    if (before || !view.follows) query.set("to", isoTime(before ?? view.to));
    const mine = ++turn;
    outdated = false;
    try {
      const reply = await call("GET", `/api/devices/${card.dataset.device}/waveform?${query}`, undefined, background);
      if (mine !== turn) return;
      wave = reply;
      draw();
    } catch (error) {
      summary.textContent = error.message;
    }
  }

  function draw() {
    const { unit, sensor } = choice.selectedOptions[0].dataset;
    card.querySelector(".columns").hidden = earlier.disabled = !wave;
    card.querySelector("[data-api]")?.setAttribute("data-body", JSON.stringify({ action: "capture", target: sensor }));
    summary.textContent = wave ? describe(wave, unit) : "No raw samples up to this time.";
    if (!wave) return;
    const { values, amplitudes, rate_hz, resolution_hz } = wave;
    figure(card.querySelector("[data-wave]"), values, 1000 / rate_hz, "ms", unit, Math.min(values.length - 1, SAMPLES_IN_SIGHT));
    figure(card.querySelector("[data-spectrum]"), amplitudes, resolution_hz, "Hz", `amplitude ${unit}`, amplitudes.length - 1);
  }

  choice.addEventListener("change", () => load());
  earlier.addEventListener("click", () => ((before = parseTime(wave.start) - 0.01), load()));
  card.addEventListener("api:done", () => (before = undefined));
  view.addEventListener("change", () => ((before = undefined), load()));
  on("hello", () => load());
  on("backlog", () => (outdated = true));
  on("readings", ({ values }) => (outdated ||= choice.value in values));
  setInterval(() => outdated && view.follows && !before && load(true), RELOAD_PAUSE_MS);
  onTheme(draw);
  addEventListener("resize", draw);
}

function describe({ start, values, rate_hz, rms, peak, strongest_hz }, unit) {
  const taken = `${number(values.length)} samples at ${number(rate_hz)} Hz from ${moment(parseTime(start))}`;
  return `${taken} · RMS ${number(rms)} ${unit} · peak ${number(peak)} ${unit} · strongest at ${number(strongest_hz)} Hz`;
}

function figure(element, values, step, across, up, inSight) {
  plot(element, () => ({
    interactive: matchMedia("(hover: hover)").matches,
    traces: [{ ...line(values.map((_, n) => n * step), values, 0, { width: 1 }), hovertemplate: `%{x:.1f} ${across}: %{y:.4g}<extra></extra>` }],
    layout: {
      margin: { l: 56, r: 8, t: 6, b: 24, pad: 4 },
      xaxis: axis({ range: [0, inSight * step], ticksuffix: ` ${across}`, nticks: 6, tickangle: 0 }),
      yaxis: axis({ title: { text: plain(up), font: { size: 11 } }, nticks: 5, fixedrange: true }),
      hoverlabel: { bgcolor: colour("surface"), bordercolor: colour("line-strong"), font: { color: colour("text") } },
      hovermode: "x",
      uirevision: 1,
    },
  }));
}
