// The form that starts a training.

import { duration, localTime, parseTime } from "./wording.js";

const form = document.getElementById("train");

function explain() {
  for (const note of form.querySelectorAll("[data-ahead]")) {
    const { target, horizon } = note.closest("fieldset").elements;
    const aheadS = horizon.value * target.selectedOptions[0]?.dataset.periodS;
    note.textContent = aheadS ? `That is ${duration(aheadS)}.` : "";
  }
  for (const field of form.querySelectorAll("[data-task]")) field.hidden = field.disabled = field.dataset.task !== form.elements.task.value;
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
