// The rich_text block. Markup inside its text elements is only text.

import { formatDate } from "./dates.js";
import { h, link } from "./dom.js";
import { withEmoji } from "./emoji.js";
import { mention } from "./mrkdwn.js";

const STYLES = { code: "code", bold: "strong", italic: "em", strike: "s", underline: "u" };

const INLINE = {
  text: (e) => e.text,
  link: (e) => link(e.url, e.text ?? e.url),
  user: (e) => mention("@", e.user_id),
  usergroup: (e) => mention("@", e.usergroup_id),
  channel: (e) => mention("#", e.channel_id),
  broadcast: (e) => mention("!", e.range),
  emoji: (e) => withEmoji(`:${e.name}:`),
  date: (e) => link(e.url ?? "", formatDate(e.timestamp, e.format)),
};

const PARTS = {
  rich_text_section: (part) => h("div", {}, run(part)),
  rich_text_preformatted: (part) => h("pre", {}, run(part)),
  rich_text_quote: (part) => h("blockquote", {}, run(part)),
  rich_text_list(part) {
    const items = part.elements.map((item) => h("li", {}, run(item)));
    const list =
      part.style === "ordered" ? h("ol", { start: (part.offset ?? 0) + 1 }, items) : h("ul", {}, items);
    list.style.setProperty("--indent", part.indent ?? 0);
    return list;
  },
};

function run(part) {
  return part.elements.map((element) =>
    Object.entries(STYLES)
      .filter(([style]) => element.style?.[style])
      .reduce((inner, [, tag]) => h(tag, {}, inner), INLINE[element.type](element)),
  );
}

export const richText = (block) =>
  h(
    "div.text",
    {},
    block.elements.map((part) => PARTS[part.type](part)),
  );
