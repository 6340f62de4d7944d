// Block Kit's blocks. The server has already checked their shapes.

import { control } from "./controls.js";
import { h } from "./dom.js";
import { markdown, textObject } from "./mrkdwn.js";
import { richText } from "./rich-text.js";

// The page fetches nothing from elsewhere, so an image is shown by its description.
const image = (element) => h("span.image", { title: element.image_url }, element.alt_text);

const BLOCKS = {
  header: (block) => h("h3", {}, textObject(block.text)),
  divider: () => h("hr"),
  image,
  rich_text: richText,
  markdown: (block) => h("div.text", {}, markdown(block.text)),
  context: (block) =>
    block.elements.map((element) => (element.type === "image" ? image : textObject)(element)),
  actions: (block, surface) => block.elements.map((element) => control(element, block, surface)),
  section: (block, surface) => [
    h(
      "div.main",
      {},
      block.text && textObject(block.text),
      block.fields && h("div.fields", {}, block.fields.map(textObject)),
    ),
    block.accessory && (block.accessory.type === "image" ? image : control)(block.accessory, block, surface),
  ],
  input: (block, surface) => [
    h("div.label", {}, textObject(block.label), block.optional && h("span.optional", {}, " (optional)")),
    control(block.element, block, surface),
    h("div.error", { "data-testid": "input-error", role: "alert" }),
    block.hint && h("div.hint", {}, textObject(block.hint)),
  ],
  table(block) {
    const cell = (content) => h("td", {}, content.type === "rich_text" ? richText(content) : content.text);
    return h(
      "table",
      {},
      block.rows.map((row) => h("tr", {}, row.map(cell))),
    );
  },
};

export function renderBlock(block, surface) {
  return h(
    `div.block.block-${block.type}`,
    { "data-block-id": block.block_id },
    BLOCKS[block.type](block, surface),
  );
}
