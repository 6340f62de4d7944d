// Slack's text markup, as elements.

import { formatDate } from "./dates.js";
import { h, link } from "./dom.js";
import { withEmoji } from "./emoji.js";
import { nameOf, place } from "./store.js";

const TOKEN = String.raw`<(?<target>[^<>|\s][^<>|]*)(?:\|(?<label>[^<>]*))?>`;
const CODE = "`(?<code>[^`\\n]+)`";
const STYLED = String.raw`(?<![\p{L}\d])(?<mark>[*_~])(?!\s|\k<mark>)(?<inner>(?:<[^<>\n]*>|[^\n<])+?)\k<mark>(?![\p{L}\d])`;
const BARE_URL = String.raw`(?<url>https?://[^\s<>|]*[^\s<>|.,;:!?)'"*_~])`;
const VERBATIM = new RegExp([CODE, TOKEN, STYLED].join("|"), "gu");
const AUTOMATIC = new RegExp([CODE, TOKEN, BARE_URL, STYLED].join("|"), "gu");
const IN_CODE = new RegExp(TOKEN, "gu");
const TAGS = { "*": "strong", _: "em", "~": "s" };

const decode = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

export function mention(sign, id, name = nameOf(id)) {
  return h(
    id === place.user || sign === "!" ? "span.mention.me" : "span.mention",
    {},
    sign === "#" ? "#" : "@",
    name,
  );
}

/** A Block Kit text object. */
export function textObject({ type, text, verbatim, emoji }) {
  if (type === "mrkdwn") return h("div.text", {}, mrkdwn(text, verbatim));
  return h("span.text", {}, emoji === false ? text : withEmoji(text));
}

export function mrkdwn(text, verbatim = false) {
  const pattern = verbatim ? VERBATIM : AUTOMATIC;
  return text
    .split(/\n?```\n?(.+?)\n?```\n?/s)
    .map((part, index) => (index % 2 ? h("pre", {}, inline(part, IN_CODE)) : withQuotes(part, pattern)));
}

/** The commonest Markdown, for `markdown` blocks. */
export function markdown(text) {
  const converted = text
    .replace(/^#+ (.+)$/gm, "**$1**")
    .replace(/^(\s*)[-*] /gm, "$1• ")
    .replace(/(\*\*|~~)(.+?)\1/g, (_, marks, inner) => marks[0] + inner + marks[0])
    .replace(/\[([^\]]+)\]\(([^)\s]+)\)/g, "<$2|$1>");
  return mrkdwn(converted);
}

function withQuotes(text, pattern) {
  return text.split(/((?:^(?:>|&gt;).*\n?)+)/m).map((part, index) => {
    if (index % 2 === 0) return inline(part, pattern);
    return h("blockquote", {}, inline(part.replace(/^(>|&gt;) ?/gm, "").trimEnd(), pattern));
  });
}

function inline(text, pattern) {
  const literal = (part) => (pattern === IN_CODE ? decode(part) : withEmoji(decode(part)));
  const parts = [];
  let position = 0;
  for (const match of text.matchAll(pattern)) {
    const { code, target, label, url, mark, inner } = match.groups;
    parts.push(literal(text.slice(position, match.index)));
    position = match.index + match[0].length;
    if (code) parts.push(h("code", {}, inline(code, IN_CODE)));
    else if (mark) parts.push(h(TAGS[mark], {}, inline(inner, pattern)));
    else parts.push(token(decode(target ?? url), label && decode(label)) ?? decode(match[0]));
  }
  return [...parts, literal(text.slice(position))];
}

function token(target, label) {
  const [kind, id, template, url] = target.split("^");
  if ("@#".includes(target[0])) return mention(target[0], target.slice(1));
  if (kind === "!subteam") return mention("@", id);
  if (kind === "!date" && template && /^\d{1,12}$/.test(id)) return link(url ?? "", formatDate(id, template));
  if (["!here", "!channel", "!everyone"].includes(kind)) return mention("!", kind.slice(1));
  return /^[a-z][\w+.-]*:/i.test(target) ? link(target, label || target) : null;
}
