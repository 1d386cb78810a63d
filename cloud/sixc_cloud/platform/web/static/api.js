// Calls to the JSON API, from scripts or declared in a page:
//
//   <form data-api="PUT /api/things/{name}"> or <button data-api="DELETE /api/things/a">
//     data-body='{"fixed": 1}'   merged under the form's fields; a submit button may have its own, and an option adds its
//     data-confirm="Question?"   asked first
//     data-done="Saved"          shown on success
//     data-then="refresh"        the default; or "stay", or an address with {fields} of the reply
//     data-result="ID"           shows that element, filling its [data-field]s from the reply
//
// A field's name is its key, and dots nest. Number fields give numbers, or nothing while empty. Checkboxes
// give booleans, or a list if they have values. data-type="number|list|json" reads any field that way, and
// data-optional leaves it out while empty. data-key nests under a key that may have dots. A form with a file
// sends that as the body. On success the element gets an `api:done` event with the reply.

import { refresh } from "./live.js";

const READERS = {
  number: Number,
  range: Number,
  json: JSON.parse,
  list: (text) => text.split(/[\s,]+/).filter(Boolean),
  "datetime-local": (text) => new Date(text).toISOString(),
};

/** A `background` call is one that nobody waits for. The cloud lets those take turns. */
export async function call(method, url, body, background = false) {
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
  if (background) headers["X-Background"] = "1";
  const isFile = body instanceof File;
  if (body !== undefined) headers["Content-Type"] = isFile ? "application/octet-stream" : "application/json";
  const reply = await fetch(url, { method, headers, body: isFile ? body : JSON.stringify(body) }).catch(() => {
    throw new Error("The cloud cannot be reached. Check the connection and try again.");
  });
  const content = await reply.json().catch(() => null);
  if (!reply.ok) throw new Error(content?.detail ?? `The cloud answered ${reply.status}.`);
  return content;
}

export function toast(text, tone = "ok", href = undefined) {
  const note = document.createElement(href ? "a" : "div");
  Object.assign(note, { className: `toast ${tone}`, textContent: text }, href && { href });
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "ok" ? 4000 : 10000);
}

export function fieldsOf(form, submitter) {
  const body = JSON.parse(submitter?.dataset.body ?? form.dataset.body ?? "{}");
  for (const option of form.querySelectorAll("option[data-body]:checked")) Object.assign(body, JSON.parse(option.dataset.body));
  for (const field of form.elements ?? []) {
    const unused = field.matches(":disabled, fieldset, [type=radio]:not(:checked)");
    if (!field.name || unused || (field.matches("button") && field !== submitter)) continue;
    const keys = field.name.split(".").concat(field.dataset.key ?? []);
    const key = keys.pop();
    const parent = keys.reduce((object, each) => (object[each] ??= {}), body);
    parent[key] = valueOf(field, parent[key]);
  }
  return body;
}

function valueOf(field, earlier) {
  if (field.type === "checkbox") {
    if (!field.hasAttribute("value")) return field.checked;
    return [...(earlier ?? []), ...(field.checked ? [field.value] : [])];
  }
  if (field.multiple) return [...field.selectedOptions].map((option) => option.value);
  const read = READERS[field.dataset.type ?? field.type];
  if (field.value === "" && ("optional" in field.dataset || (read && read !== READERS.list))) return earlier;
  return read ? read(field.value) : field.value;
}

const pick = (object, path) => path.split(".").reduce((value, key) => value?.[key], object);
const filled = (url, values) => url.replace(/{([\w.]+)}/g, (_, path) => encodeURIComponent(pick(values, path)));

export async function submit(source, submitter) {
  const options = { ...source.dataset, ...submitter?.dataset };
  if (source.ariaBusy || (options.confirm && !confirm(options.confirm))) return;
  const [method, url] = options.api.split(" ");
  source.querySelector(".form-error")?.remove();
  source.ariaBusy = "true";
  try {
    const body = fieldsOf(source, submitter);
    const sent = source.querySelector("[type=file]")?.files[0] ?? body;
    const reply = await call(method, filled(url, body), ["GET", "DELETE"].includes(method) ? undefined : sent);
    await succeed(source, options, reply, body);
  } catch (error) {
    fail(source, error.message);
  } finally {
    source.ariaBusy = null;
  }
}

async function succeed(source, { done, result, then = result ? "stay" : "refresh" }, reply, body) {
  if (done) toast(done);
  if (result) {
    const shown = document.getElementById(result);
    for (const slot of shown.querySelectorAll("[data-field]")) slot.textContent = pick(reply, slot.dataset.field);
    if (shown.showModal) shown.showModal();
    shown.hidden = false;
  }
  source.dispatchEvent(new CustomEvent("api:done", { bubbles: true, detail: reply }));
  if (then === "refresh") {
    source.closest("dialog")?.close();
    await refresh();
  } else if (then !== "stay") {
    location.assign(filled(then, { ...body, ...reply }));
  }
}

function fail(source, message) {
  if (!source.matches("form")) return toast(message, "critical");
  const note = Object.assign(document.createElement("p"), { className: "form-error", textContent: message });
  note.role = "alert";
  source.insertBefore(note, source.querySelector(":scope > .actions"));
}
