// The message box, which completes commands, people and channels.

import { avatar } from "./avatar.js";
import { h, iconButton } from "./dom.js";
import { send, world } from "./store.js";

const COMMANDS = [
  { text: "/sayso", hint: "Give Sayso a task" },
  { text: "/sayso-audit", hint: "Search the audit log" },
];

function completions(before, inThread) {
  const word = before.match(/^\/\S*$|(?<=^|\s)[@#]\S*$/)?.[0];
  if (!word) return [];
  const everything = [
    ...(inThread ? [] : COMMANDS),
    ...world.people
      .filter((p) => !p.deleted)
      .map((p) => ({ text: `@${p.name}`, hint: p.title, picture: avatar(p.id) })),
    ...world.channels.filter((c) => !c.is_im).map((c) => ({ text: `#${c.name}`, hint: c.topic })),
  ];
  return everything
    .filter(({ text }) => text.toLowerCase().startsWith(word.toLowerCase()))
    .slice(0, 8)
    .map((completion) => ({ ...completion, replaces: word }));
}

/** `thread` gives the thread that this box writes in, if any. */
export function composer(testid, thread = () => null) {
  let offered = [];
  let chosen = 0;
  const menu = h("div.completions", { role: "listbox" });
  const box = h("textarea", { rows: 1, "aria-label": "Message", "data-testid": testid, oninput, onkeydown });
  box.addEventListener("blur", () => offer([]));

  function offer(list, index = 0) {
    [offered, chosen] = [list, index];
    const option = (completion, position) =>
      h(
        "div",
        {
          role: "option",
          "aria-selected": String(position === chosen),
          onmousedown: (event) => accept(completion, event),
        },
        completion.picture,
        h("strong", {}, completion.text),
        h("span.hint", {}, completion.hint),
      );
    menu.replaceChildren(...list.map(option));
  }

  function accept({ text, replaces }, event) {
    event.preventDefault();
    box.setRangeText(`${text} `, box.selectionStart - replaces.length, box.selectionStart, "end");
    offer([]);
  }

  function oninput() {
    offer(completions(box.value.slice(0, box.selectionStart), thread()));
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const enter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    const completion = offered[chosen];
    if (completion && step) {
      event.preventDefault();
      offer(offered, (chosen + step + offered.length) % offered.length);
    } else if (completion && (event.key === "Tab" || (enter && completion.text !== completion.replaces))) {
      accept(completion, event);
    } else if (enter) {
      event.preventDefault();
      submit();
    } else if (event.key === "Escape") offer([]);
  }

  function submit() {
    if (box.value.trim() && send(box.value.trim(), thread())) box.value = "";
    offer([]);
  }

  return {
    box,
    element: h("div.composer", {}, menu, box, iconButton("send", "Send", submit, `${testid}-send`)),
  };
}
