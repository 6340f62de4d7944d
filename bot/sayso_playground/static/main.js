// Start the page, and redraw it whenever anything changes.

import { drawModal } from "./modal.js";
import { drawPanels } from "./panels.js";
import { drawPanes } from "./panes.js";
import { drawSidebar } from "./sidebar.js";
import { act, currentChannel, go, HOME, place, placeAt, watch, world } from "./store.js";

function setText(selector, text) {
  const element = document.querySelector(selector);
  if (element.textContent !== text) element.textContent = text;
}

function drawTop() {
  const state = world.connected ? "App connected" : "Waiting for the app";
  setText("#notice", world.notice);
  setText("#status", world.reachable ? state : "Playground stopped");
  document.querySelector("#status").classList.toggle("good", world.reachable && world.connected);
}

function draw() {
  if (place.channel !== HOME && !currentChannel()) {
    const channel = world.channels.find(({ id }) => id === world.start) ?? world.channels[0];
    Object.assign(place, { channel: channel.id, thread: null });
  }
  const address = `/?${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
  if (address !== location.pathname + location.search) history.replaceState(null, "", address);
  drawTop();
  drawSidebar();
  drawPanels();
  drawPanes();
  drawModal();
}

// A permalink opens its thread here, for the same person.
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor?.pathname.startsWith("/archives/") || anchor.port !== location.port) return;
  event.preventDefault();
  go(placeAt(new URL(anchor.href)));
});

const address = new URL(location.href);
Object.assign(place, placeAt(address), { user: address.searchParams.get("user") });
if (place.channel === HOME && place.user) act("home");
watch(draw);
