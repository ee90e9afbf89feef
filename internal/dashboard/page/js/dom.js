// Every node is made here, and a string only ever becomes a text node or an attribute's value. Nothing parses markup.

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
export const byId = (id) => document.getElementById(id);

const present = (value) => value !== undefined && value !== null && value !== false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => present(child) && child !== ''));
  return element;
}

// render gives parent these children by editing the ones that it has, so focus and selected text outlast an update.
export function render(parent, ...children) {
  patchChildren(parent, fill(document.createDocumentFragment(), {}, children));
}

// A node with a data-key is reused only for the same key, so what has focus never comes to mean something else.
const keyOf = (node) => node.getAttribute?.('data-key');

function patchChildren(parent, wanted) {
  const nodes = [...wanted.childNodes];
  const keys = new Set(nodes.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    if (old && old.nodeName === node.nodeName) {
      if (old === next) next = next.nextSibling;
      else parent.insertBefore(old, next);
      patch(old, node);
    } else if (old && old === next) {
      next = next.nextSibling;
      old.replaceWith(node);
    } else {
      parent.insertBefore(node, next);
    }
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function patch(old, node) {
  if (old.isEqualNode(node)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // The reader sets data-copied, not the data.
    if (!node.hasAttribute(name) && name !== 'data-copied') old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, node);
}
