// A device's labels on its charts, and the span that is selected to label it or to learn from it.

import { call } from "./api.js";
import { stretch } from "./lane.js";
import { on } from "./live.js";
import { duration, isoTime, localTime, moment, now, parseTime } from "./wording.js";

export class Labelling {
  labels = [];
  /** With `from` and `to`, and the `label` if one is being changed. */
  span;
  #turn = 0;

  /** Viewers get no form. */
  constructor(root, view, device) {
    const [lane, form, opener] = ["[data-labels-lane]", "[data-span]", "[data-select]"].map((each) => root.querySelector(each));
    Object.assign(this, { root, view, device, lane, form, opener, address: `/api/devices/${device}/labels` });
    on("label", () => this.load());
    if (!form) return;
    opener.addEventListener("click", () => (this.span ? this.#dismiss() : this.between(view.from, view.to)));
    form.querySelector("[data-dismiss]").addEventListener("click", () => this.#dismiss());
    root.addEventListener("keydown", ({ key }) => key === "Escape" && this.span && this.#dismiss());
    form.addEventListener("api:done", () => (this.#dismiss(), this.load()));
    form.addEventListener("input", () => this.#offerFault());
    form.addEventListener("change", ({ target }) => {
      if (target.dataset.end && target.value) this.#select({ ...this.span, [target.dataset.end]: +new Date(target.value) }, target);
    });
  }

  /** Whether this drag selects. Otherwise it zooms. */
  claims({ shiftKey, target }) {
    return Boolean(this.form && (this.span || shiftKey || this.lane.contains(target)));
  }

  between(from, to) {
    const latest = Math.max(now(), this.view.extent[1]);
    if (this.form && from < latest) this.#select({ ...this.span, from, to: Math.min(to, latest) });
  }

  begin(time) {
    this.between(time, this.span?.to > time ? this.span.to : this.view.to);
  }

  end(time) {
    this.between(this.span?.from < time ? this.span.from : this.view.from, time);
  }

  async load() {
    const turn = ++this.#turn;
    const labels = await call("GET", `${this.address}?${this.view.query}`).catch(() => this.labels); // the lanes say what is wrong
    if (turn !== this.#turn) return;
    this.labels = labels;
    const known = this.form?.querySelector("datalist");
    for (const { label } of known ? labels : []) {
      if (![...known.options].some(({ value }) => value === label)) known.append(new Option("", label));
    }
    this.draw();
  }

  draw() {
    const [bars, shades] = [[], []];
    for (const label of this.labels) {
      const [from, to] = [parseTime(label.start), parseTime(label.end)];
      const tone = label.fault ? "warning" : label.label === "normal" ? "ok" : "info";
      for (const bar of stretch(this.view, from, to, `state labelled ${tone}`, label.label, this.form ? "button" : "div")) {
        bar.title = `${label.label}, ${moment(from)}, by ${label.author}`;
        if (this.form) bar.onclick = () => this.#edit({ from, to, label });
        bars.push(bar);
        shades.push(...stretch(this.view, from, to, `shade ${tone}`));
      }
    }
    if (this.span) shades.push(...stretch(this.view, this.span.from, this.span.to, "picked"));
    this.root.querySelector(".labelled-spans").replaceChildren(...shades);
    this.lane.hidden = !bars.length && !this.form;
    // A button that is replaced between press and release loses its click, and a focused one the keyboard.
    const marks = this.lane.querySelector(".marks");
    if (!marks.querySelector(":active, :focus")) marks.replaceChildren(...bars);
  }

  #edit(span) {
    this.#select(span);
    const { label, fault } = this.form.elements;
    [label.value, fault.checked] = [span.label.label, span.label.fault || span.label.label === "normal"];
    this.#offerFault();
    label.focus();
  }

  #offerFault() {
    const { label, fault } = this.form.elements;
    fault.parentElement.hidden = fault.disabled = label.value.trim().toLowerCase() === "normal";
  }

  #dismiss() {
    this.root.querySelector(".lanes").focus({ preventScroll: true });
    this.form.reset();
    this.#offerFault();
    this.#select();
  }

  /** The field that is being `typed` in keeps its text. */
  #select(span, typed) {
    this.span = span;
    this.form.hidden = !span;
    this.opener.ariaPressed = Boolean(span);
    this.form.querySelector(".form-error")?.remove();
    if (span) this.#fill(span, typed);
    this.draw();
  }

  #fill({ from, to, label }, typed) {
    const part = (selector) => this.form.querySelector(selector);
    const range = { start: isoTime(from), end: isoTime(to) };
    for (const field of this.form.querySelectorAll("[data-end]")) if (field !== typed) field.value = localTime(this.span[field.dataset.end]);
    part("[data-length]").textContent = to > from ? duration((to - from) / 1000) : "";
    const api = label ? `PATCH ${this.address}/${label.id}` : `POST ${this.address}`;
    Object.assign(this.form.dataset, { api, body: JSON.stringify(range) });
    Object.assign(part("[data-normal]").dataset, { api, body: JSON.stringify({ ...range, label: "normal" }) });
    part("[data-delete]").hidden = !label;
    part("[data-delete]").dataset.api = `DELETE ${this.address}/${label?.id}`;
    part("[data-learn]")?.setAttribute("data-body", JSON.stringify({ ...JSON.parse(part("[data-learn]").dataset.body), ...range }));
    part("[data-train]").search = new URLSearchParams({ on: this.device, from: range.start, to: range.end });
  }
}
