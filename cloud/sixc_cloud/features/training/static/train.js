// The form that starts a training.

import { duration, localTime, parseTime } from "./wording.js";

const form = document.getElementById("train");

function explain() {
  const { task, target, horizon, patience } = form.elements;
  const aheadS = horizon.value * target.selectedOptions[0]?.dataset.periodS;
  form.querySelector("[data-ahead]").textContent = aheadS ? `That is ${duration(aheadS)}.` : "";
  patience.parentElement.hidden = patience.disabled = task.value !== "anomaly";
}

/** Another device has other channels. */
function changeSubject({ target }) {
  const query = new URLSearchParams(location.search);
  query.set("on", target.value);
  query.set("task", form.elements.task.value);
  location.search = query;
}

if (form) {
  for (const field of form.querySelectorAll("[data-time]:not([data-time=''])")) field.value = localTime(parseTime(field.dataset.time));
  form.querySelector("[data-subject]").addEventListener("change", changeSubject);
  form.addEventListener("input", explain);
  explain();
}
