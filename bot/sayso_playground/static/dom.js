// Building elements. Strings only ever become text nodes.

/** h("button.primary", {onclick}, "Go") */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value !== undefined && value !== null && value !== false;

const drawn = new WeakMap();

/**
 * Make a container's children match `items`, each [data, build]. A child whose data is unchanged is
 * left alone, so that live updates disturb no focus, selection or click.
 */
export function sync(container, items) {
  const before = drawn.get(container) ?? new Map();
  const now = new Map();
  for (const [data, build] of items) {
    const key = JSON.stringify(data);
    now.set(key, before.get(key) ?? build());
  }
  for (const [key, child] of before) if (!now.has(key)) child.remove();
  let next = container.firstChild;
  for (const child of now.values()) {
    if (child === next) next = child.nextSibling;
    else container.insertBefore(child, next);
  }
  drawn.set(container, now);
}

export const isSafeUrl = (url) => /^(https?:\/\/|mailto:)/i.test(url);

export function link(url, ...label) {
  if (!isSafeUrl(url)) return h("span", {}, label);
  return h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, label);
}

const ICONS = {
  back: "M15 5l-7 7 7 7",
  bell: "M5 17l2-3v-4a5 5 0 0 1 10 0v4l2 3zM10 20h4",
  close: "M6 6l12 12M18 6L6 18",
  eye: "M2 12s4-7 10-7 10 7 10 7-4 7-10 7S2 12 2 12zM9 12a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  file: "M6 3h8l4 4v14H6zM14 3v4h4M9 12h6M9 16h6",
  forward: "M14 5l7 7-7 7v-4c-5 0-8 1-11 4 1-6 4-10 11-10z",
  handOver: "M4 5h16v11h-9l-4 4v-4H4zM9 10.5l2 2 4-4",
  hash: "M10 4L8 20M16 4l-2 16M5 9h15M4 15h15",
  home: "M4 11l8-7 8 7v9h-5v-6H9v6H4z",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  menu: "M4 7h16M4 12h16M4 17h16",
  people: "M5 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M2 21c0-8 14-8 14 0M16 4c4 1 4 7 0 8M19 15c2 1 3 3 3 6",
  plus: "M12 5v14M5 12h14",
  reply: "M4 5h16v11h-9l-4 4v-4H4z",
  send: "M4 4l17 8-17 8 3-8zM7 12h7",
  shared: "M9 6l6 6-6 6-6-6zM15 6l6 6-6 6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick, testid) {
  const attributes = { type: "button", title: label, "aria-label": label, "data-testid": testid, onclick };
  return h("button.icon-button", attributes, icon(name));
}

export const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;
