// Numbers, times and sentences.

const EXACT = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

export const compact = (value) => COMPACT.format(value);
export const number = (value) => (value === null ? "–" : value < 1e6 ? EXACT.format(value) : compact(value));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Always with the day, since a page may be left open, or paused, overnight. */
export const clock = (seconds) => `${DAY.format(seconds * 1000)} ${CLOCK.format(seconds * 1000)}`.replaceAll(" ", "\u00a0");

export const withLocalTimes = (sentence) =>
  sentence.replace(/(?<=\b(?:at|since|before|until) )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (text) =>
    Date.parse(text) ? clock(Date.parse(text) / 1000) : text,
  );

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
