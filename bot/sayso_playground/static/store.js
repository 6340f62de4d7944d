// What the server last said (world), where this page is looking (place), and acting as someone.

import { toast } from "./toast.js";

export const HOME = "home";
export const world = {
  people: [],
  channels: [],
  messages: [],
  statuses: {},
  modals: [],
  names: {},
  reachable: true,
};
export const place = { user: null, channel: null, thread: null };
/** The message that is being forwarded. It stays in the message box as the person changes channel. */
export const draft = { forward: null };

export const person = (id) => world.people.find((someone) => someone.id === id);
export const nameOf = (id) => person(id)?.name ?? world.names[id] ?? id;
export const currentChannel = () => world.channels.find((channel) => channel.id === place.channel);

const RETRY_MS = 1000;
let redraw;
let request;
let awaitedThread = null;

/** Keep `world` current for as long as the page is open. */
export async function watch(onChange) {
  redraw = onChange;
  for (;;) {
    request = new AbortController();
    const query = new URLSearchParams({ user: place.user ?? "" });
    if (world.user === place.user) query.set("version", world.version);
    try {
      const news = await (await fetch(`/page/state?${query}`, { signal: request.signal })).json();
      if (world.started && world.started !== news.started) return location.replace("/");
      Object.assign(world, news, { reachable: true });
      place.user = world.user;
    } catch {
      if (request.signal.aborted) continue;
      world.reachable = false;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    openAwaitedThread();
    if (world.user) redraw();
  }
}

export function go(change) {
  awaitedThread = null;
  Object.assign(place, change);
  if (place.channel === HOME) act("home");
  if (place.user === world.user) redraw();
  else request.abort();
}

/** The place that a permalink, or an address of this page, points to. */
export function placeAt(url) {
  const query = url.searchParams;
  const permalink = url.pathname.match(/^\/archives\/(\w+)\/p(\d+)(\d{6})$/);
  if (!permalink) return { channel: query.get("channel"), thread: query.get("thread") };
  return { channel: permalink[1], thread: query.get("thread_ts") ?? `${permalink[2]}.${permalink[3]}` };
}

const FAILURES = {
  connection_failed: "The app is not connected, so it did not get that.",
  http_timeout: "The app did not answer in time.",
  http_error: "The app answered with an error.",
};

export async function act(kind, details = {}) {
  const body = JSON.stringify({ kind, user: place.user, ...details });
  try {
    const response = await fetch("/page/act", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body,
    });
    const problem = response.ok ? FAILURES[(await response.json()).failure] : await response.text();
    if (problem) toast(problem);
  } catch {
    toast("The playground is not running.");
  }
}

/** Send typed text, with any `files` and `forward`, from a channel or a thread. False if Slack would not. */
export function send(text, thread = null, { files = [], forward = null } = {}) {
  const [, command, rest] = text.match(/^(\/[\w-]+)(?:\s+(.*))?$/s) ?? [];
  if (command && thread) {
    toast(`${command} is not supported in threads.`);
    return false;
  }
  if (command && (files.length || forward)) {
    toast(`${command} cannot carry a file or a message. Mention @${nameOf(world.bot)} instead.`);
    return false;
  }
  if (!thread) awaitedThread = { after: world.messages.at(-1)?.ts ?? "" };
  if (command) act("command", { channel: place.channel, command, text: rest ?? "" });
  else act("say", { channel: place.channel, text, thread_ts: thread, files, forward: forward?.ts });
  return true;
}

// The answer to a request comes in a thread, which a newcomer would not know to open.
function openAwaitedThread() {
  const here = world.messages.filter((m) => m.channel === place.channel);
  // Until a reply comes, an earlier task's thread would pass for this one's.
  const status = here.find((m) => m.user === world.bot && !m.ephemeral && !m.thread_ts && m.ts > awaitedThread?.after);
  if (status && place.thread) place.thread = status.ts;
  const reply = here.find((m) => m.thread_ts > awaitedThread?.after);
  if (!reply) return;
  place.thread = reply.thread_ts;
  awaitedThread = null;
}
