// The "are you sure?" dialog of a button or a choice.

import { h, iconButton } from "./dom.js";
import { textObject } from "./mrkdwn.js";

const dialog = document.querySelector("#confirm");

export function confirmed({ title, text, confirm, deny, style = "primary" }) {
  const answer = (value) => () => dialog.close(value);
  dialog.replaceChildren(
    h("header", {}, h("h2", {}, textObject(title)), iconButton("close", "Close", answer("no"))),
    h("div.content", {}, textObject(text)),
    h(
      "footer",
      {},
      h("button.button", { "data-testid": "confirm-no", onclick: answer("no") }, textObject(deny)),
      h(
        `button.button.${style}`,
        { "data-testid": "confirm-yes", autofocus: true, onclick: answer("yes") },
        textObject(confirm),
      ),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
