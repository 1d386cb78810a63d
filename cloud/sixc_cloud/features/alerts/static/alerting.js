// The forms under /alerts: filters, choices that exclude each other, and the rule editor.

import { call } from "./api.js";
import { refreshSoon } from "./live.js";
import { counted, duration, moment, number } from "./wording.js";

let lastCondition = "when";

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refreshSoon("incidents");
}

/** The channels of the chosen device, or of the first with the chosen tag, each with its latest value. */
async function offerChannels() {
  const fields = document.getElementById("rule")?.elements;
  if (!fields) return;
  const [name, tag] = [fields.device.value, fields.tag?.value];
  const device = name
    ? await call("GET", `/api/devices/${encodeURIComponent(name)}`)
    : tag && (await call("GET", "/api/devices")).find((each) => each.tags.includes(tag));
  if (name !== fields.device.value || tag !== fields.tag?.value) return;
  const chips = Object.entries(device?.channels ?? {}).map(([channel, { value, unit, labels }]) => {
    const chip = element("button", channel, { type: "button", className: "small" });
    chip.append(element("span", labels[value] ?? `${number(value)} ${unit}`, { className: "muted" }));
    chip.onclick = () => insert(fields[lastCondition], `${channel} `);
    return chip;
  });
  document.getElementById("channels").replaceChildren(...chips);
}

function insert(input, text) {
  input.setRangeText(text, input.selectionStart, input.selectionEnd, "end");
  input.focus();
}

function showPreview({ incidents, devices, latest }) {
  const total = (field) => devices.reduce((sum, each) => sum + each[field], 0);
  const [readings, firingS] = [total("readings"), total("firing_s")];
  const verdict = incidents
    ? `It would have fired ${incidents === 1 ? "once" : counted(incidents, "time")} in the last week, for ${duration(firingS)} in all.`
    : readings ? "It would not have fired in the last week." : "There are no readings from the last week to try it on.";
  const list = element("ul", "", { className: "small" });
  list.append(...[...devices.flatMap(caveats), ...latest.map(firing)].map((text) => element("li", text)));
  const undecidedS = total("undecided_s");
  const blind = undecidedS >= 60 ? ` For ${duration(undecidedS)} it could not decide, as an input had no valid reading.` : "";
  const judged = `Judged on ${counted(readings, "reading")} of ${counted(devices.length, "device")}.`;
  const basis = element("p", judged + blind, { className: "hint" });
  const box = document.getElementById("preview");
  box.replaceChildren(element("strong", verdict), basis, list);
  box.hidden = false;
}

function caveats({ device, problem, judged_until }) {
  if (problem) return [`It cannot run on ${device}: ${problem}`];
  return judged_until ? [`${device} has so many readings that only those until ${moment(Date.parse(judged_until))} were judged.`] : [];
}

function firing({ device, fired_at, resolved_at }) {
  const began = Date.parse(fired_at);
  return `${device}, ${moment(began)}, ${resolved_at ? `for ${duration((Date.parse(resolved_at) - began) / 1000)}` : "still firing"}`;
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filters]")) filter(target.form);
  if (target.form?.id === "rule") document.getElementById("preview").hidden = true;
  const choices = target.closest("[data-either]")?.querySelectorAll("select") ?? [];
  for (const other of choices) if (other !== target) other.value = "";
  if (choices.length) offerChannels();
});
document.addEventListener("submit", (event) => event.target.matches("[data-filters]") && event.preventDefault());
document.addEventListener("focusin", ({ target }) => {
  if (target.matches("#rule :is([name=when], [name=clear])")) lastCondition = target.name;
});
document.addEventListener("api:done", ({ detail }) => detail?.latest && showPreview(detail));
document.addEventListener("refreshed", () => document.querySelector("#channels:empty") && offerChannels());

for (const input of document.querySelectorAll("[data-own-zone]")) {
  input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
offerChannels();
