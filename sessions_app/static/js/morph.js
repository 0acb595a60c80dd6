// Bringing part of the page up to date in place, so that focus, typing and open folds survive.

const same = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;
const isPersons = (element, name) => name === "open" && element.nodeName === "DETAILS";

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (isPersons(old, name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(parent, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const keyed = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) keyed.set(child.id, child);
    else child.remove();
  }
  let cursor = parent.firstChild;
  for (const child of [...fresh.childNodes]) {
    const old = child.id ? keyed.get(child.id) : cursor;
    if (!old || !same(old, child)) {
      parent.insertBefore(child, cursor);
      continue;
    }
    // Moving an element would take its focus away, so filler before it goes instead.
    while (cursor !== old && !cursor.id) cursor = dropped(cursor);
    if (cursor === old) cursor = cursor.nextSibling;
    else parent.insertBefore(old, cursor);
    morph(old, child);
  }
  while (cursor) cursor = dropped(cursor);
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
