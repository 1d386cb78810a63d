// After the commands are shown, the page says when the new machine has come online.

import { call } from "./api.js";
import { on } from "./live.js";

const [awaited, arrived] = ["awaited", "arrived"].map((id) => document.getElementById(id));
let machine;

const status = ({ kind, name }) => call("GET", `/api/${kind}s/${name}`).catch(() => ({}));

document.addEventListener("api:done", async ({ target: form }) => {
  const added = { kind: form.dataset.kind, name: form.elements.name.value };
  // Under a name that exists, the machine from before may still be online.
  machine = { ...added, before: (await status(added)).started };
  awaited.hidden = false;
  arrived.hidden = true;
});

async function look() {
  if (awaited.hidden) return;
  const { kind, name, before } = machine;
  const { online, started } = await status(machine);
  if (!online || !started || Math.abs(new Date(started) - new Date(before ?? 0)) < 1000) return;
  arrived.querySelector("a").href = kind === "device" ? `/devices/${name}/config` : `/add?gateway=${name}`;
  awaited.hidden = true;
  arrived.hidden = false;
}

on("status", look);
on("hello", look);
