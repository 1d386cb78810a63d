// Deleting asks the cloud how much would go, and shows that for confirmation.

import { counted } from "./wording.js";
import { toast } from "./api.js";

const part = (id) => document.getElementById(id);

function ask(form, { summary, notes, request }) {
  if (!summary) return toast("There are no such readings.", "warning");
  part("deletion-summary").textContent = [`This deletes ${summary}.`, ...notes].join(" ");
  Object.assign(part("deletion-confirm").dataset, { body: JSON.stringify(request), then: form.dataset.after });
  part("deletion").showModal();
}

document.addEventListener("api:done", ({ target, detail }) => {
  if ("after" in target.dataset) ask(target, detail);
  if (target.id === "deletion-confirm") {
    toast(`${detail.finished ? "Deleted" : "Still deleting"} ${counted(detail.readings, "reading")}`);
  }
});
