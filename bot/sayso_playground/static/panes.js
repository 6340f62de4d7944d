// The channel (or the Home tab), and the thread beside it.

import { renderBlock } from "./blocks.js";
import { composer } from "./composer.js";
import { h, icon, iconButton, sync } from "./dom.js";
import { channelRows, threadRows } from "./messages.js";
import { channelIcon, channelName } from "./sidebar.js";
import { act, currentChannel, go, HOME, nameOf, place, send, world } from "./store.js";
import { toast } from "./toast.js";

const NEAR_END_PIXELS = 80;

function pane(selector, writer) {
  const element = document.querySelector(selector);
  const [head, scroller, list] = [".head", ".scroller", ".list"].map((part) => element.querySelector(part));
  element.append(writer.element);
  let showing;
  let following;
  let lastTop = 0;

  // Stay at the end as rows come and panes resize, unless the reader has scrolled away from it.
  // Stop at the start of the newest row, so that a tall card is read from its heading.
  function keepUp() {
    if (!following || !list.lastElementChild) return;
    const below = list.lastElementChild.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    scroller.scrollTop += Math.max(below, 0);
    lastTop = scroller.scrollTop;
  }
  const sizes = new ResizeObserver(keepUp);
  sizes.observe(scroller);
  sizes.observe(list);
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
    if (atEnd || scroller.scrollTop < lastTop) following = atEnd && showing !== HOME;
    lastTop = scroller.scrollTop;
  });

  function draw(subject, heading, rows) {
    sync(head, [heading]);
    sync(list, rows);
    writer.drawChips();
    if (subject !== showing) {
      showing = subject;
      following = subject !== HOME;
      scroller.scrollTop = lastTop = 0;
    }
    // At once, because a row that shrinks moves the scroll up, which would pass for the reader's doing.
    keepUp();
  }
  return { element, writer, draw };
}

const main = pane("#channel", composer("composer"));
const side = pane(
  "#thread",
  composer("thread-composer", () => place.thread),
);
const suggestions = document.querySelector("#suggestions");

const label = (channel) => (channel.is_im ? channelName(channel) : `#${channel.name}`);

function heading(channel) {
  return h(
    "header",
    {},
    h("h2", { "data-testid": "channel-name" }, channelIcon(channel), channelName(channel)),
    h("span.topic", {}, channel.topic),
    !channel.is_im && iconButton("bell", "Post an example alert", () => act("alert", { channel: channel.id }), "alert"),
    !channel.is_im &&
      h(
        "span.members",
        { title: channel.members.map(nameOf).join(", ") },
        icon("people"),
        channel.members.length,
      ),
  );
}

function welcome(channel) {
  const bot = nameOf(world.bot);
  let advice = [
    "Type ",
    h("code", {}, "/sayso"),
    " and a task, or mention ",
    h("span.mention", {}, `@${bot}`),
    ".",
  ];
  if (channel.is_im) advice = `Only you and ${bot} can see this conversation. Write a task to start.`;
  else if (!channel.members.includes(world.bot))
    advice = `${bot} is not in this channel, but its commands work here.`;
  const title = channel.is_im ? bot : `Welcome to ${label(channel)}`;
  return h("div.welcome", {}, h("h3", {}, title), h("p", {}, advice));
}

function suggestion(task) {
  const text = task.startsWith("/") ? task : `/sayso ${task}`;
  return h("button", { title: text, "data-testid": "suggestion", onclick: () => send(text) }, task);
}

function drawHome() {
  const blocks = world.home?.blocks ?? [];
  const rows = blocks.map((block) => [[world.home.id, block], () => renderBlock(block, () => world.home)]);
  const empty = ["empty", () => h("p.empty", {}, "The app has put nothing here yet.")];
  const title = [
    "home",
    () => h("header", {}, h("h2", { "data-testid": "channel-name" }, icon("home"), "Home")),
  ];
  main.draw(HOME, title, rows.length ? rows : [empty]);
}

function drawThread(channel) {
  const close = () => iconButton("close", "Close thread", () => go({ thread: null }), "close-thread");
  const title = () => h("header", {}, h("h2", {}, "Thread"), h("span.topic", {}, label(channel)), close());
  side.writer.box.placeholder = "Reply…";
  side.draw(place.thread, [channel.id, title], threadRows(place.thread));
}

let newestDrawn;

// In a narrow window the thread hides the channel, where a click's private reply may land.
function announceHiddenReply() {
  const reply = world.messages.findLast((m) => m.ephemeral && !m.thread_ts && m.ts > newestDrawn);
  if (reply && !main.element.checkVisibility()) toast(reply.text);
  newestDrawn = world.messages.at(-1)?.ts;
}

export function drawPanes() {
  const channel = currentChannel();
  main.element.classList.toggle("home", !channel);
  side.element.hidden = !(channel && place.thread);
  if (!channel) return drawHome();
  const tasks = world.suggestions.map((task) => [task, () => suggestion(task)]);
  sync(suggestions, tasks.length ? [[["caption"], () => h("h3", {}, "Try a task")], ...tasks] : []);
  main.writer.box.placeholder = `Message ${label(channel)} as ${nameOf(place.user)}`;
  main.draw(
    channel.id,
    [channel, () => heading(channel)],
    [[channel, () => welcome(channel)], ...channelRows(channel.id)],
  );
  if (place.thread) drawThread(channel);
  announceHiddenReply();
}
