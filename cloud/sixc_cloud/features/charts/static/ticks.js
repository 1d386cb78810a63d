// Round moments in local time, for the axis that the charts share.

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const MONTH = 30 * DAY;
const times = (unit, counts) => counts.map((count) => count * unit);
const STEPS = [
  ...times(1, [1, 2, 5, 10, 20, 50, 100, 200, 500]),
  ...times(SECOND, [1, 2, 5, 10, 15, 30]),
  ...times(MINUTE, [1, 2, 5, 10, 15, 30]),
  ...times(HOUR, [1, 2, 3, 6, 12]),
  ...times(DAY, [1, 2, 7, 14]),
  ...times(MONTH, [1, 2, 3, 6, 12, 24, 60, 120, 240]),
];

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const millisecond = format({ minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 });
const second = format({ ...clock, second: "2-digit" });
const minute = format(clock);
const day = format({ day: "numeric", month: "short" });
const month = format({ month: "short", year: "numeric" });

/** At most about `count` of [moment, label]. */
export function ticks(from, to, count) {
  const step = STEPS.find((each) => (to - from) / each <= count) ?? STEPS.at(-1);
  const found = [];
  for (const date = first(from, step); date <= to; next(date, step)) {
    if (date >= from) found.push([+date, label(date, step)]);
  }
  return found;
}

function first(from, step) {
  const date = new Date(from);
  if (step >= MONTH) return new Date(date.getFullYear(), 0);
  if (step >= HOUR) return new Date(date.setHours(0, 0, 0, 0));
  return new Date(from - ((from - date.getTimezoneOffset() * MINUTE) % step));
}

// Longer steps go by the calendar, so that they stay round across a change of the clocks.
function next(date, step) {
  if (step >= MONTH) date.setMonth(date.getMonth() + step / MONTH);
  else if (step >= DAY) date.setDate(date.getDate() + step / DAY);
  else if (step > HOUR) date.setHours((Math.floor(date.getHours() / (step / HOUR)) + 1) * (step / HOUR));
  else date.setTime(+date + step);
}

function label(date, step) {
  if (step < SECOND) return millisecond(date);
  if (step < MINUTE) return second(date);
  if (step >= MONTH) return month(date);
  return date.getHours() || date.getMinutes() ? minute(date) : day(date);
}
