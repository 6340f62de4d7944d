// Times, in the zone of the person whose screen this is.

import { person, place } from "./store.js";

const DAY = 86400;
const LONG = { weekday: "long", month: "long", day: "numeric", year: "numeric" };
const FORMATS = {
  date: { dateStyle: "long" },
  date_short: { dateStyle: "medium" },
  date_long: LONG,
  time: { timeStyle: "short" },
  time_secs: { timeStyle: "medium" },
};

function format(seconds, options, locale = "en-US") {
  return new Date(seconds * 1000).toLocaleString(locale, { timeZone: person(place.user)?.tz, ...options });
}

function nearbyDay(seconds) {
  const day = (at) => format(at, FORMATS.date);
  const offsets = { today: 0, yesterday: -DAY, tomorrow: DAY };
  return Object.keys(offsets).find((word) => day(Date.now() / 1000 + offsets[word]) === day(seconds));
}

function ago(seconds) {
  const ahead = seconds - Date.now() / 1000;
  const units = [
    ["day", DAY],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const [unit, size] = units.find(([, length]) => Math.abs(ahead) >= length) ?? units.at(-1);
  return new Intl.RelativeTimeFormat("en-US").format(Math.round(ahead / size), unit);
}

/** Fill in Slack's date tokens, such as "{date_short_pretty} at {time}". */
export function formatDate(seconds, template) {
  return template.replace(/\{(\w+?)(_pretty)?\}/g, (token, name, pretty, position) => {
    const word = pretty && nearbyDay(seconds);
    if (word) return position ? word : word[0].toUpperCase() + word.slice(1);
    if (name === "ago") return ago(seconds);
    if (name === "date_num") return format(seconds, { dateStyle: "short" }, "sv-SE");
    return Object.hasOwn(FORMATS, name) ? format(seconds, FORMATS[name]) : token;
  });
}
