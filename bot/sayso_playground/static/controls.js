// Buttons and inputs, and what has been entered into them.

import { confirmed } from "./confirm.js";
import { h, link } from "./dom.js";
import { textObject } from "./mrkdwn.js";
import { act, place } from "./store.js";

const entered = new Map();

/** What this person has changed in a message or view ({id, blocks}), by block id and action id. */
export function valuesOf(surface) {
  const key = `${place.user} ${surface.id}`;
  const before = entered.get(key) ?? {};
  const values = {};
  // As in Slack, a value outlives an update only in an input that keeps its ids.
  for (const block of surface.blocks) {
    for (const element of [block.element, block.accessory, ...(block.elements ?? [])]) {
      const value = before[block.block_id]?.[element?.action_id];
      if (value !== undefined) (values[block.block_id] ??= {})[element.action_id] = value;
    }
  }
  entered.set(key, values);
  return values;
}

/** `surface` is a function, because a view can be updated around a control that stays. */
export function control(element, block, surface) {
  const ids = { block_id: block.block_id, action_id: element.action_id };
  const click = (value) =>
    act("click", { surface: surface().id, values: valuesOf(surface()), value, ...ids });
  const agreed = async () => !element.confirm || confirmed(element.confirm);
  const current = () => valuesOf(surface())[block.block_id]?.[element.action_id] ?? initial(element);
  const keep = (value) => ((valuesOf(surface())[block.block_id] ??= {})[element.action_id] = value);

  async function choose(value) {
    if (element.confirm && !(await agreed())) return;
    keep(value);
    if (block.type !== "input" || block.dispatch_action) click(value);
  }

  const node = CONTROLS[element.type](element, { click, agreed, current, keep, choose });
  node.dataset.actionId = element.action_id;
  if (block.label) node.setAttribute("aria-label", block.label.text);
  return node;
}

function initial(element) {
  if (element.type === "checkboxes") return (element.initial_options ?? []).map((option) => option.value);
  return element.initial_option?.value ?? element.initial_value ?? "";
}

function button(element, { click, agreed }) {
  async function onclick() {
    if (!(await agreed())) return;
    if (element.url) link(element.url).click();
    node.classList.add("busy");
    await click(element.value);
    node.classList.remove("busy");
  }
  const attributes = { type: "button", class: element.style, "data-value": element.value, onclick };
  const node = h("button.button", attributes, textObject(element.text));
  return node;
}

function field(element, { current, keep }) {
  const node = h(element.multiline ? "textarea.field" : "input.field", {
    placeholder: element.placeholder?.text,
    inputmode: element.type === "number_input" && "decimal",
    autofocus: element.focus_on_load,
    oninput: () => keep(node.value),
  });
  node.value = current();
  return node;
}

function select(element, { current, choose }) {
  async function onchange() {
    await choose(node.value);
    node.value = current();
  }
  const node = h(
    "select.field",
    { onchange },
    h("option", { value: "", disabled: true }, element.placeholder?.text ?? "Select an item"),
    element.options.map((option) => h("option", { value: option.value }, option.text.text)),
  );
  node.value = current();
  return node;
}

function choices(element, { current, choose }) {
  const many = element.type === "checkboxes";
  const name = crypto.randomUUID();
  const boxes = element.options.map(({ value }) =>
    h("input", { type: many ? "checkbox" : "radio", name, value }),
  );
  const show = () => boxes.forEach((box) => (box.checked = [current()].flat().includes(box.value)));
  async function onchange() {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    await choose(many ? ticked : ticked[0]);
    show();
  }
  show();
  const labels = element.options.map(({ text, description }, index) =>
    h(
      "label",
      {},
      boxes[index],
      h("div", {}, textObject(text), description && h("div.hint", {}, textObject(description))),
    ),
  );
  return h("div.choices", { role: many ? "group" : "radiogroup", onchange }, labels);
}

const CONTROLS = {
  button,
  plain_text_input: field,
  number_input: field,
  static_select: select,
  checkboxes: choices,
  radio_buttons: choices,
};
