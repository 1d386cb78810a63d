// The fleet page: it filters while you type.

import "./firing.js";
import "./readings.js";
import { refresh } from "./live.js";

const form = document.getElementById("filters");
let pause;

function filter() {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  clearTimeout(pause);
  pause = setTimeout(() => refresh(["tiles"]).catch(() => {}), 120);
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  form.elements.q.focus();
});
