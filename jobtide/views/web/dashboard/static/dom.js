// Strings only ever become text nodes or attribute values here, and the page's policy forbids the rest.

const SVG_TAGS = new Set(["svg", "path"]);

/** h("td.number", {title}, "3"). Attributes and children that are false, null or empty are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const isPresent = (value) => ![false, null, undefined, ""].includes(value);
const keyOf = (node) => node.dataset?.key;

/**
 * Make `parent`'s children like `wanted` while keeping the nodes that it has, so that focus and selected text
 * survive. Children pair up by `data-key`, or else in order.
 */
export function update(parent, ...wanted) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = present.filter((node) => !keyOf(node));
  const next = wanted.flat(Infinity).filter(isPresent).map((each) => {
    const node = each instanceof Node ? each : new Text(each);
    const old = keyOf(node) ? keyed.get(keyOf(node)) : unkeyed.shift();
    return old?.nodeName === node.nodeName ? assimilate(old, node) : node;
  });
  for (const node of present) if (!next.includes(node)) node.remove();
  // Moving a node takes the focus from it, so the others move around that one.
  const pivot = next.findIndex((node) => node.contains(document.activeElement));
  let following = null;
  for (let index = next.length - 1; index >= 0; index--) {
    const node = next[index];
    if (index === pivot) {
      while (node.nextSibling !== following) node.before(node.nextSibling);
    } else if (node.parentNode !== parent || node.nextSibling !== following) {
      parent.insertBefore(node, following);
    }
    following = node;
  }
}

function assimilate(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  update(old, [...node.childNodes]);
  return old;
}
