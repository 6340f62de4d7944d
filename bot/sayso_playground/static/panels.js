// Live lists beside the conversation, such as the demo's outbox.

import { h, sync } from "./dom.js";
import { world } from "./store.js";

const aside = document.querySelector("#panels");

function heading({ title, rows }) {
  return h(
    "h2",
    { "data-testid": "panel" },
    title,
    h("span.count", { "data-testid": "panel-count" }, rows.length),
  );
}

function card(row, title) {
  const lines = row.map(([name, value]) => [h("dt", {}, name), h("dd", { title: value }, value)]);
  return h("dl", { "data-testid": "panel-row", "data-panel": title }, lines);
}

function items(panel) {
  const { title, rows, error } = panel;
  const empty = [[title, "empty", error], () => h("p.empty", {}, error ?? "Nothing yet.")];
  const cards = rows.map((row, index) => [[title, index, row], () => card(row, title)]).reverse();
  return [[[title, rows.length], () => heading(panel)], ...(rows.length ? cards : [empty])];
}

export function drawPanels() {
  aside.hidden = !world.panels.length;
  sync(aside, world.panels.flatMap(items));
}
