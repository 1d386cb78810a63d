// Plotly, loaded when the first chart needs it, and dressed in the page's colours.

const DASHES = ["solid", "6px,2px", "2px,2px", "9px,2px,2px,2px", "12px,4px", "4px,5px"];
const colours = new Map();
const waiting = new Map();
let library, working;

/** A colour token as the theme resolves it. */
export function colour(token, opacity = 1) {
  if (!colours.has(token)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${token})`;
    colours.set(token, getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3));
    probe.remove();
  }
  return `rgba(${colours.get(token)},${opacity})`;
}

export function onTheme(redraw) {
  const changed = () => (colours.clear(), redraw());
  document.addEventListener("themed", changed);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed);
}

/** Each series has its own dashes as well as its own colour. */
export function line(x, y, series = 0, style = {}) {
  return { x, y, mode: "lines", line: { color: colour(`series-${series}`), width: 1.5, dash: DASHES[series], ...style } };
}

export function area(x, y, series = 0) {
  return { x, y, mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: colour(`series-${series}`, 0.28) };
}

export function axis(settings) {
  return { gridcolor: colour("line"), zeroline: false, exponentformat: "SI", ...settings };
}

/** Plotly reads tags in its texts. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Draws what `describe` returns, one chart per task, so that an alert never waits for more than one. */
export function plot(element, describe) {
  waiting.set(element, describe);
  working ??= work().finally(() => (working = undefined));
}

async function work() {
  await (library ??= load());
  for (const [element, describe] of waiting) {
    waiting.delete(element);
    const { traces, layout, interactive } = withinReach(describe());
    const frame = {
      width: element.clientWidth,
      height: element.clientHeight,
      showlegend: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("muted") },
    };
    const options = { staticPlot: !interactive, displayModeBar: false, showSendToCloud: false, showTips: false };
    await window.Plotly.react(element, traces, { ...frame, ...layout }, options);
    await new Promise((resolve) => setTimeout(resolve));
  }
}

/** Plotly cannot place numbers near the largest, so huge ones are drawn in units of a power of ten. */
function withinReach(figure) {
  const { traces, layout } = figure;
  const largest = traces.flatMap(({ y }) => y).reduce((most, y) => Math.max(most, Math.abs(y) || 0), 0);
  if (largest < 1e15 || largest === Infinity) return figure;
  const power = Math.floor(Math.log10(largest));
  const shrunk = (y) => y && y / 10 ** power;
  for (const trace of traces) {
    trace.y = trace.y.map(shrunk);
    if (trace.hovertemplate) trace.hovertemplate = trace.hovertemplate.replace(/%{y.*?}/, `$&e${power}`);
  }
  for (const shape of layout.shapes ?? []) Object.assign(shape, { y0: shrunk(shape.y0), y1: shrunk(shape.y1) });
  layout.yaxis.range &&= layout.yaxis.range.map(shrunk);
  layout.annotations = [{ text: `× 1e${power}`, xref: "paper", yref: "paper", x: 0, y: 1, showarrow: false, bgcolor: colour("surface") }];
  return figure;
}

function load() {
  return new Promise((onload, reject) => {
    const onerror = () => ((library = undefined), reject(new Error("The chart library did not load.")));
    const src = document.querySelector("meta[name=plotly]").content;
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}
