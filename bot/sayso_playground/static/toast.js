// A passing notice, above everything else.

const SHOWN_MS = 5000;
const element = document.querySelector("#toast");
let timer;

export function toast(text) {
  element.textContent = text;
  element.togglePopover(true);
  clearTimeout(timer);
  timer = setTimeout(() => element.togglePopover(false), SHOWN_MS);
}
