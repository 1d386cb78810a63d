// What every page does: declared API calls, dialogs, menus, copying, local times and the theme.

import { submit, toast } from "./api.js";
import { followEvents } from "./live.js";
import { writeTimes } from "./wording.js";

const CLICKS = {
  "button[data-api]:not(form[data-api] [type=submit])": (button) => submit(button),
  "[data-opens]": (button) => document.getElementById(button.dataset.opens).showModal(),
  "[data-closes]": (button) => button.closest("dialog").close(),
  "[data-copy]": copy,
  "[data-theme-switch]": switchTheme,
};

async function copy(button) {
  const block = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(block);
  try {
    await navigator.clipboard.writeText(block.textContent);
    toast("Copied");
  } catch {
    toast("The browser refused. The text is selected: copy it by hand.", "warning");
  }
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing the system's theme goes back to following the system.
  const keptS = root.dataset.theme === system ? 0 : 365 * 86400;
  document.cookie = `theme=${root.dataset.theme}; path=/; max-age=${keptS}; samesite=lax`;
  document.dispatchEvent(new CustomEvent("themed"));
}

/** Loads the page again with the form's values for the parameters in data-amends, keeping the others. */
function amendAddress(form) {
  const query = new URLSearchParams(location.search);
  for (const name of form.dataset.amends.split(" ")) query.delete(name);
  for (const [name, value] of new FormData(form)) if (value) query.append(name, value);
  location.search = query;
}

/** Of the fieldsets with a data-case, only the one for the field's value is shown and sent. */
function showCase(field) {
  for (const part of field.closest("[data-cases], form").querySelectorAll("[data-case]")) {
    part.hidden = part.disabled = part.dataset.case !== field.value;
  }
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(except);
}

document.addEventListener("click", (event) => {
  closeMenus(event.target);
  for (const [selector, act] of Object.entries(CLICKS)) {
    const element = event.target.closest(selector);
    if (element) {
      event.preventDefault();
      act(element);
    }
  }
});
document.addEventListener("input", ({ target }) => target.matches("[data-switch]") && showCase(target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(null));
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-api], [data-amends]")) return;
  event.preventDefault();
  if (form.dataset.api) submit(form, event.submitter);
  else amendAddress(form);
});

writeTimes();
setInterval(() => document.hidden || writeTimes(document, "time[data-ago]"), 1000);
followEvents();
