// All of the page is built here. Strings become text nodes, so nothing that a device sends is ever markup.

const SET_BY_THE_READER = ["open", "style"];

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A name that a user chose, such as a line's or a label's. It is never translated. */
export const named = (text, attributes = {}) => html("bdi", { translate: "no", ...attributes }, text);

const keyOf = (node) => node?.dataset?.key;

function patch(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (SET_BY_THE_READER.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = wanted.onclick;
  show(old, ...wanted.childNodes);
}

/** A node that is moved loses the keyboard's focus, so the others move around the one that has it. */
function bringTo(index, node) {
  const siblings = [...node.parentNode.childNodes];
  if (node.contains(document.activeElement)) node.after(...siblings.slice(index, siblings.indexOf(node)));
  else siblings[index].before(node);
}

/** Changes only what differs. A child with `data-key` keeps its node, and so its focus, wherever it moves. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
  const wantedKeys = new Set(wanted.map(keyOf));
  keyed.forEach((old, key) => wantedKeys.has(key) || old.remove());
  wanted.forEach((child, index) => {
    const here = parent.childNodes[index] ?? null;
    const old = keyOf(child) ? keyed.get(keyOf(child)) : !keyOf(here) && here?.nodeName === child.nodeName && here;
    keyed.delete(keyOf(child));
    if (!old) return parent.insertBefore(child, here);
    if (old !== here) bringTo(index, old);
    patch(old, child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
