// The list of open alerts. A new one is drawn from its event alone, so it shows without a round trip.

import { on } from "./live.js";
import { writeTimes } from "./wording.js";

const MAX_ROWS = 12;
const title = document.title;
let recent = [];

function apply(alert) {
  const list = document.querySelector("[data-firing]");
  const old = list.querySelector(`[data-alert="${alert.id}"]`);
  if (alert.state === "resolved") old?.remove();
  else if (old) old.replaceWith(row(alert));
  else list.prepend(row(alert));
  list.children[MAX_ROWS]?.remove();
}

function row(alert) {
  const item = document.getElementById(`alert-${alert.severity}`).content.firstElementChild.cloneNode(true);
  const slot = (name) => item.querySelector(`[data-slot=${name}]`);
  item.dataset.alert = alert.id;
  item.querySelector("a").href = `/alerts/${alert.id}`;
  item.querySelector("time").dateTime = alert.fired_at;
  slot("device").textContent = alert.device;
  slot("rule").textContent = alert.rule;
  slot("detail").textContent = alert.advice || alert.message;
  slot("acknowledged").hidden = alert.state !== "acknowledged";
  writeTimes(item);
  return item;
}

function markTitle() {
  document.title = document.querySelector("[data-firing] [data-alert]") ? `⚠ ${title}` : title;
}

on("alert", (alert) => {
  recent.push({ alert, at: performance.now() });
  apply(alert);
  markTitle();
});

// A refresh that was asked for before an event knows nothing of it.
document.addEventListener("refreshed", ({ detail }) => {
  if (!detail.ids.includes("attention")) return;
  recent = recent.filter(({ at }) => at >= detail.askedAt);
  for (const { alert } of recent) apply(alert);
  markTitle();
});
markTitle();
