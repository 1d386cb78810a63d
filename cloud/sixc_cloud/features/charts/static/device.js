// The device page: whoever gave a command sees its fate at once, ahead of the refreshes that wait their turn.

import "./firing.js";
import { on, refresh } from "./live.js";

const ours = new Set();
const showOutputs = () => refresh(["outputs"]).catch(() => {});

document.getElementById("controls").addEventListener("api:done", ({ detail: command }) => {
  ours.add(command.id);
  showOutputs();
});
on("command", ({ id }) => ours.delete(id) && showOutputs());
