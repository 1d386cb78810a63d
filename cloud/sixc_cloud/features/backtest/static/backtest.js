// What a version would have said about stored readings, as a chart and as CSV.

import { call, fieldsOf } from "./api.js";
import { area, axis, colour, line, onTheme, plain, plot } from "./plots.js";
import { ticks } from "./ticks.js";
import { counted, moment, number, parseTime } from "./wording.js";

const TICK_PX = 90;
const form = document.getElementById("backtest");
const [figure, summary] = [".prediction", "[data-summary]"].map((each) => form?.querySelector(each));
let chart;

function address(path = "") {
  const { inputs = {}, ...chosen } = fieldsOf(form);
  const query = new URLSearchParams(chosen);
  for (const [name, channel] of Object.entries(inputs)) if (channel) query.append("input", `${name}=${channel}`);
  return `/api/models/${form.dataset.model}/backtest${path}?${query}`;
}

async function load(event) {
  event.preventDefault();
  if (form.ariaBusy) return;
  [form.ariaBusy, figure.hidden, chart] = ["true", true];
  say("Working through the readings …");
  try {
    chart = await call("GET", `${address("/series")}&points=${Math.round(form.clientWidth / 2)}`);
    say(describe(chart));
    draw();
  } catch (error) {
    say(error.message, "form-error");
  }
  form.ariaBusy = null;
}

const say = (textContent, className = "") => Object.assign(summary, { textContent, className, hidden: false });

function describe({ decisions, episodes, episode_count, outputs }) {
  if (!decisions) return "There are too few readings in this range for a decision.";
  const made = `${counted(decisions, "decision")}.`;
  if (outputs[0].threshold === null) return `${made} The chart shows ${outputs[0].name}.`;
  if (!episode_count) return `${made} It would not have alarmed.`;
  return `${made} It would have alarmed ${counted(episode_count, "time")}, first on ${moment(parseTime(episodes[0].start))}.`;
}

function draw() {
  if (!chart?.time.length) return;
  figure.hidden = false;
  plot(figure, () => {
    const [output] = chart.outputs;
    const times = chart.time.map(parseTime);
    const found = ticks(times[0], times.at(-1), Math.max(3, figure.clientWidth / TICK_PX));
    const classes = output.labels.length ? { tickvals: [...output.labels.keys()], ticktext: output.labels.map(plain), range: [-0.3, output.labels.length - 0.7] } : {};
    return {
      traces: traces(times, output),
      layout: {
        margin: { l: 48, r: 8, t: 6, b: 24, pad: 4 },
        xaxis: axis({ type: "linear", range: [times[0], times.at(-1) + 1000 * chart.bucket_s], tickvals: found.map(([time]) => time), ticktext: found.map(([, label]) => label) }),
        yaxis: axis({ automargin: true, rangemode: output.threshold === null ? "normal" : "tozero", title: { text: plain(`${output.name} ${output.unit}`), font: { size: 11 } }, ...classes }),
        shapes: shapes(output),
      },
    };
  });
}

/** A line for each run of points, so that none is drawn across a gap. */
function traces(times, { min, mean, max, labels }) {
  const steps = times.slice(1).map((time, n) => time - times[n]).sort((a, b) => a - b);
  const gapMs = 4 * Math.max(1000 * chart.bucket_s, steps[steps.length >> 1] ?? 0);
  const starts = [...times.keys()].filter((n) => !n || times[n] - times[n - 1] > gapMs);
  const runs = starts.map((start, k) => [...times.keys()].slice(start, starts[k + 1]));
  const joined = (pick) => runs.flatMap((run) => [...pick(run), null]);
  const along = (values) => joined((run) => run.map((n) => values[n]));
  const around = (there, back) => joined((run) => [...run.map((n) => there[n]), ...run.map((n) => back[n]).reverse()]);
  const centre = { ...line(along(times), along(mean), 0, { shape: labels.length ? "hv" : "linear" }), mode: "lines+markers", marker: { size: 2 } };
  return labels.length ? [centre] : [area(around(times, times), around(max, min)), centre];
}

function shapes({ threshold }) {
  if (threshold === null) return [];
  const font = { color: colour("critical"), size: 10 };
  const level = {
    type: "line", xref: "paper", x0: 0, x1: 1, y0: threshold, y1: threshold,
    line: { color: colour("critical"), width: 1, dash: "4px,3px" },
    label: { text: ` Threshold ${number(threshold)}`, textposition: "start", yanchor: "top", font },
  };
  const shade = ({ start, end }) => ({
    type: "rect", yref: "paper", x0: parseTime(start), x1: parseTime(end), y0: 0, y1: 1, layer: "below",
    fillcolor: colour("critical", 0.12), line: { width: 0 },
  });
  return [level, ...chart.episodes.map(shade)];
}

if (form) {
  form.addEventListener("submit", load);
  form.querySelector("[data-csv]").addEventListener("click", () => location.assign(address()));
  onTheme(draw);
  addEventListener("resize", draw);
}
