// Messages, as rows for `sync`.

import { avatar } from "./avatar.js";
import { renderBlock } from "./blocks.js";
import { formatDate } from "./dates.js";
import { count, h, icon, iconButton } from "./dom.js";
import { mrkdwn } from "./mrkdwn.js";
import { act, draft, go, nameOf, person, place, world } from "./store.js";

const time = (ts) => formatDate(ts, "{time}");
export const rule = (text) => h("div.rule", {}, h("span", {}, text));

export function channelRows(channel) {
  const here = world.messages.filter((message) => message.channel === channel);
  const threads = Map.groupBy(
    here.filter((message) => !message.ephemeral),
    (message) => message.thread_ts,
  );
  return here
    .filter((message) => !message.thread_ts || message.broadcast)
    .flatMap((message) => {
      const day = formatDate(message.ts, "{date_long_pretty}");
      const replies = (threads.get(message.ts) ?? []).map(({ user, ts }) => ({ user, ts }));
      return [[day, () => rule(day)], row(message, replies)];
    });
}

export function threadRows(ts) {
  const parent = world.messages.find((message) => message.ts === ts);
  const replies = world.messages.filter((message) => message.thread_ts === ts);
  const label = count(replies.filter((reply) => !reply.ephemeral).length, "reply", "replies");
  const status = world.statuses[ts] && `${nameOf(world.bot)} ${world.statuses[ts]}`;
  return [
    parent ? row(parent) : ["deleted", () => h("p.empty", {}, "This message was deleted.")],
    ...(replies.length ? [[label, () => rule(label)]] : []),
    ...replies.map((reply) => row(reply)),
    ...(status ? [[status, () => h("p.thread-status", { "data-testid": "thread-status" }, status)]] : []),
  ];
}

/** `replies` is null inside a thread. */
function row(message, replies = null) {
  return [[place.user, message, replies], () => render(message, replies)];
}

function render(message, replies) {
  const surface = () => ({ id: message.ts, blocks: message.blocks });
  const openThread = () => go({ thread: message.thread_ts ?? message.ts });
  const handOver = () => act("shortcut", { ts: message.ts, callback_id: "sayso_hand_over" });
  return h(
    "article.message",
    { class: message.ephemeral && "ephemeral", "data-testid": "message", "data-ts": message.ts },
    message.ephemeral && h("div.private", {}, icon("eye"), "Only visible to you"),
    avatar(message.user),
    h(
      "div.body",
      {},
      h(
        "div.byline",
        {},
        h("strong", {}, nameOf(message.user)),
        person(message.user)?.is_bot && h("span.tag", {}, "APP"),
        h("time", {}, time(message.ts)),
      ),
      content(message, surface),
      replies?.length > 0 && summary(replies, openThread),
    ),
    h(
      "div.tools",
      {},
      replies && !message.ephemeral && iconButton("reply", "Reply in thread", openThread, "reply"),
      !message.ephemeral && iconButton("forward", "Forward message", () => forward(message), "forward"),
      !message.ephemeral && iconButton("handOver", "Hand over to Sayso", handOver, "hand-over"),
      iconButton("trash", "Delete message", () => act("delete", { ts: message.ts }), "delete"),
    ),
  );
}

function content({ blocks, text, files, attachments }, surface) {
  return [
    blocks?.map((block) => renderBlock(block, surface)) ?? (text ? h("div.text", {}, mrkdwn(text)) : null),
    files?.map(file),
    attachments?.map((each) => attachment(each, surface)),
  ];
}

/** A forwarded message, or the coloured part of an alert. */
function attachment(part, surface) {
  const field = ({ title, value }) => h("div", {}, h("strong", {}, title), h("div.text", {}, mrkdwn(value ?? "")));
  return h(
    "div.attachment",
    { "data-testid": "attachment", "data-color": part.color },
    part.author_name && h("strong", {}, part.author_name),
    part.title && h("strong", {}, part.title),
    content({ ...part, ...part.message_blocks?.[0].message }, surface),
    part.fields && h("div.fields", {}, part.fields.map(field)),
    h("div.hint", {}, part.is_share ? "Forwarded" : part.footer),
  );
}

function forward(message) {
  draft.forward = message;
  go({});
}

function summary(replies, onclick) {
  return h(
    "button.replies",
    { "data-testid": "open-thread", onclick },
    [...new Set(replies.map((reply) => reply.user))].slice(0, 4).map(avatar),
    h("strong", {}, count(replies.length, "reply", "replies")),
    h("span", {}, `Last reply ${time(replies.at(-1).ts)}`),
  );
}

function file({ id, name, title, size }) {
  const amount = size < 1000 ? count(size, "byte") : `${Math.round(size / 1000).toLocaleString()} kB`;
  return h(
    "a.file",
    { href: `/files/${id}`, download: name, "data-testid": "file" },
    icon("file"),
    h("div", {}, h("strong", {}, title), h("div.hint", {}, `${amount} · Download`)),
  );
}
