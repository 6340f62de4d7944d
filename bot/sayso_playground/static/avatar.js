// A person's initials on a colour of their own.

import { h } from "./dom.js";
import { nameOf, world } from "./store.js";

const COLOURS = ["#64748b", "#7c5cc4", "#d1495b", "#2f7dc1", "#c96a12", "#0e8a96", "#b0478f", "#5d8a2e"];

export function avatar(id) {
  if (id === world.bot) return h("img.avatar", { src: "/static/logo.svg", alt: "" });
  const node = h("span.avatar", { "aria-hidden": "true", "data-initial": [...nameOf(id)][0] });
  node.style.background = COLOURS.at(world.people.findIndex((someone) => someone.id === id) % COLOURS.length);
  return node;
}
