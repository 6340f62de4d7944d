// Channels with their unread marks, the app, and the switch between people.

import { avatar } from "./avatar.js";
import { h, icon, iconButton, sync } from "./dom.js";
import { go, HOME, nameOf, place, world } from "./store.js";

const sidebar = document.querySelector("#sidebar");
const lastRead = new Map();

// At a phone's width the sidebar is a drawer, which closes once something in it is chosen.
const menu = iconButton("menu", "Channels and people", () => sidebar.classList.toggle("open"), "menu");
document.querySelector("#top").prepend(Object.assign(menu, { id: "menu" }));
sidebar.addEventListener("click", () => sidebar.classList.remove("open"));

export const channelIcon = (channel) =>
  channel.is_im ? avatar(world.bot) : icon(channel.is_private ? "lock" : "hash");
export const channelName = (channel) => (channel.is_im ? nameOf(world.bot) : channel.name);

function unread(channel) {
  const key = `${place.user} ${channel.id}`;
  const here = world.messages.filter((message) => message.channel === channel.id);
  if (channel.id === place.channel && here.length) lastRead.set(key, here.at(-1).ts);
  const fresh = here.filter(
    (message) => message.user !== place.user && message.ts > (lastRead.get(key) ?? ""),
  );
  return {
    any: fresh.length > 0,
    pings: fresh.filter((message) => channel.is_im || message.mentions_me).length,
  };
}

const heading = (text) => [text, () => h("h2", {}, text)];

function channelRow(channel) {
  const { any, pings } = unread(channel);
  const current = channel.id === place.channel;
  const attributes = {
    class: any && "unread",
    "aria-current": current && "page",
    "data-testid": `channel-${channel.id}`,
    onclick: () => go({ channel: channel.id, thread: null }),
  };
  const build = () =>
    h(
      "button",
      attributes,
      channel.id === HOME ? icon("home") : channelIcon(channel),
      h("span.name", {}, channelName(channel)),
      channel.is_ext_shared && icon("shared"),
      pings > 0 && h("span.badge", { "data-testid": "badge" }, pings),
    );
  return [[channel, any, pings, current], build];
}

function personRow(someone) {
  const current = someone.id === place.user;
  const note = someone.is_external
    ? "external"
    : someone.is_guest
      ? "guest"
      : someone.title.split(" ").at(-1);
  const attributes = {
    title: someone.title,
    "aria-pressed": String(current),
    "data-testid": `person-${someone.id}`,
    onclick: () => go({ user: someone.id }),
  };
  const build = () =>
    h(
      "button",
      attributes,
      avatar(someone.id),
      h("span.name", {}, someone.name),
      h("span.note", {}, current ? "you" : note),
    );
  return [[someone, current], build];
}

export function drawSidebar() {
  sync(sidebar, [
    [["workspace", world.workspace], () => h("h1", {}, world.workspace)],
    heading("Channels"),
    ...world.channels.filter((channel) => !channel.is_im).map(channelRow),
    heading("App"),
    ...world.channels.filter((channel) => channel.is_im).map(channelRow),
    channelRow({ id: HOME, name: "Home" }),
    heading("Switch person"),
    ...world.people.filter((someone) => !someone.is_bot && !someone.deleted).map(personRow),
  ]);
}
