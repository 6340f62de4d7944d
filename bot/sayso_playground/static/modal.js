// The top of the person's stack of modals.

import { renderBlock } from "./blocks.js";
import { valuesOf } from "./controls.js";
import { avatar } from "./avatar.js";
import { h, iconButton, sync } from "./dom.js";
import { textObject } from "./mrkdwn.js";
import { act, world } from "./store.js";

const dialog = document.querySelector("#modal");
const content = h("div.content", { tabindex: -1, autofocus: true });
const top = () => world.modals.at(-1);
const close = (everything) => () => act("close", { everything });
let shownErrors = "{}";

async function submit() {
  dialog.classList.add("busy");
  await act("submit", { values: valuesOf(top()) });
  dialog.classList.remove("busy");
}

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  close(true)();
});
content.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing && event.target.matches("input.field")) submit();
});

function header(view, stacked) {
  return h(
    "header",
    {},
    stacked ? iconButton("back", "Back", close(false)) : avatar(world.bot),
    h("h2", { "data-testid": "modal-title" }, textObject(view.title)),
    iconButton("close", "Close", close(true)),
  );
}

function footer(view) {
  return h(
    "footer",
    {},
    h(
      "button.button",
      { "data-testid": "modal-close", onclick: close(false) },
      view.close ? textObject(view.close) : "Cancel",
    ),
    view.submit &&
      h("button.button.primary", { "data-testid": "modal-submit", onclick: submit }, textObject(view.submit)),
  );
}

function showErrors(errors) {
  const byBlock = new Map(Object.entries(errors));
  for (const block of content.querySelectorAll(".block-input")) {
    const [slot, text] = [block.querySelector(".error"), byBlock.get(block.dataset.blockId) ?? ""];
    if (slot.textContent !== text) slot.textContent = text;
  }
  if (JSON.stringify(errors) !== shownErrors) {
    content.querySelector(".error:not(:empty)")?.scrollIntoView({ block: "nearest" });
  }
  shownErrors = JSON.stringify(errors);
}

export function drawModal() {
  const view = top();
  if (!view) return dialog.close();
  const stacked = world.modals.length > 1;
  const firstBefore = content.firstChild;
  sync(dialog, [
    [["header", view.title, stacked], () => header(view, stacked)],
    ["content", () => content],
    [["footer", view.submit, view.close], () => footer(view)],
  ]);
  sync(
    content,
    view.blocks.map((block) => [[view.id, block], () => renderBlock(block, top)]),
  );
  if (!dialog.open) dialog.showModal();
  if (content.firstChild !== firstBefore) content.scrollTop = 0;
  showErrors(view.errors);
}
