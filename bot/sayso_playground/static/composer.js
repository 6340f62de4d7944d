// The message box, which completes commands, people and channels, and takes files.

import { avatar } from "./avatar.js";
import { h, iconButton, sync } from "./dom.js";
import { draft, go, nameOf, send, world } from "./store.js";
import { toast } from "./toast.js";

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

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

const chip = (label, remove) => [
  label,
  () => h("span.chip", { "data-testid": "chip" }, h("span", {}, label), iconButton("close", "Remove", remove)),
];

/** `thread` gives the thread that this box writes in, if any. */
export function composer(testid, thread = () => null) {
  let offered = [];
  let chosen = 0;
  const menu = h("div.completions", { role: "listbox" });
  const box = h("textarea", { rows: 1, "aria-label": "Message", "data-testid": testid, oninput, onkeydown });
  box.addEventListener("blur", () => offer([]));
  const files = new Map();
  const chips = h("div.chips");
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => attach(picker.files) });

  async function attach(chosen) {
    for (const file of [...chosen]) {
      try {
        files.set(file.name, await base64(file));
      } catch {
        toast(`${file.name} cannot be read.`);
      }
    }
    picker.value = "";
    drawChips();
    box.focus();
  }

  function ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach(event.dataTransfer.files);
  }

  function drawChips() {
    const remove = (name) => () => files.delete(name) && drawChips();
    const forwarded = draft.forward && chip(`Forwarding a message from ${nameOf(draft.forward.user)}`, stopForwarding);
    sync(chips, [...[...files.keys()].map((name) => chip(name, remove(name))), ...(forwarded ? [forwarded] : [])]);
  }

  function stopForwarding() {
    draft.forward = null;
    go({});
  }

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
    const text = box.value.trim();
    const { forward } = draft;
    if ((text || files.size || forward) && send(text, thread(), { files: [...files], forward })) {
      [box.value, draft.forward] = ["", null];
      files.clear();
      drawChips();
    }
    offer([]);
  }

  return {
    box,
    drawChips,
    element: h(
      "div.composer",
      { ondrop, ondragover: (event) => event.preventDefault() },
      [menu, chips, picker, iconButton("plus", "Attach a file", () => picker.click(), `${testid}-attach`)],
      [box, iconButton("send", "Send", submit, `${testid}-send`)],
    ),
  };
}
