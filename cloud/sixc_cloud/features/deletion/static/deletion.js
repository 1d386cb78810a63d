// Deleting asks the cloud how much would go, and shows that for confirmation.

import { toast } from "./api.js";
import { counted, moment } from "./wording.js";

const INSTANT = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;
const part = (id) => document.getElementById(id);

function ask(form, { summary, notes, request }) {
  if (!summary) return toast("There are no such readings.", "warning");
  const local = summary.replace(INSTANT, (time) => moment(Date.parse(time)));
  part("deletion-summary").textContent = [`This deletes ${local}.`, ...notes].join(" ");
  Object.assign(part("deletion-confirm").dataset, { body: JSON.stringify(request), then: form.dataset.after });
  part("deletion").showModal();
}

document.addEventListener("api:done", ({ target, detail }) => {
  if ("after" in target.dataset) ask(target, detail);
  if (target.id === "deletion-confirm") {
    toast(`${detail.finished ? "Deleted" : "Still deleting"} ${counted(detail.readings, "reading")}`);
  }
});
