// A new token stays on show while the list under it is fetched again.

import { refresh } from "./live.js";

document.addEventListener("api:done", (event) => {
  if (!event.target.dataset.result) return;
  event.target.reset();
  event.target.closest("dialog").close();
  refresh(["tokens"]);
});
