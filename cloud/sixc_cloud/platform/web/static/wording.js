// Numbers and times as people read them. web/wording.py writes them alike on the server.

const STEPS_S = [[86400, "d"], [3600, "h"], [60, "min"]];
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const FINE_MOMENT = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 });
const skewMs = Date.parse(document.querySelector("meta[name=now]").content) - performance.timeOrigin
  - performance.getEntriesByType("navigation")[0].responseStart;

/** The cloud's time, since this computer's clock may be wrong. */
export const now = () => Date.now() + skewMs;
/** By more than two right clocks may differ. */
export const isFuture = (ms) => ms > now() + 30_000;

export function number(value) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(4)));
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Number((1000 * seconds).toPrecision(2))} ms`;
  const [size, unit] = STEPS_S.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function ago(ms) {
  const seconds = (now() - ms) / 1000;
  if (Math.abs(seconds) < 3) return "now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

export const moment = (ms, fine = false) => (fine ? FINE_MOMENT : MOMENT).format(ms);

export function state(value, labels) {
  if (!Number.isFinite(value)) return "–";
  if (labels.length) return labels[value] ?? number(value);
  return ["Off", "On"][value] ?? (value > 0 && value < 1 ? `${Math.round(100 * value)} %` : number(value));
}

/** Milliseconds, with the fraction that Date drops: fast channels have several readings in one. */
export const parseTime = (text) => Date.parse(text) + Number(`0.${text?.match(/\.\d{3}(\d+)/)?.[1] ?? 0}`);

export function isoTime(ms) {
  const micros = Math.min(999, Math.round(1000 * (ms - Math.floor(ms))));
  const text = new Date(Math.floor(ms)).toISOString();
  return micros ? text.replace("Z", `${String(micros).padStart(3, "0")}Z`) : text;
}

/** For a datetime-local field, to the second. */
export const localTime = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 6e4).toISOString().slice(0, 19);

export function writeTimes(root = document, selector = "time[datetime]") {
  for (const time of root.querySelectorAll(selector)) {
    const ms = Date.parse(time.dateTime);
    const [text, title] = "ago" in time.dataset ? [ago(ms), moment(ms)] : [moment(ms), time.dateTime];
    if (time.textContent !== text) Object.assign(time, { textContent: text, title });
  }
}
