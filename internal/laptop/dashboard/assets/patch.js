// Makes the page like a newer copy of itself, touching only what differs, so that focus, scroll and selection stay.

/**
 * @param {Element} shown
 * @param {Element} fresh is taken apart.
 */
export function patch(shown, fresh) {
  const focused = document.activeElement;
  patchElement(shown, fresh);
  // A row that has moved takes its focus with it.
  if (focused instanceof HTMLElement && focused !== document.activeElement && focused.isConnected) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchElement(shown, fresh) {
  // Its list may be open, or its text half typed.
  if (shown === document.activeElement && shown.matches("select, input[type=search]")) return;
  const value = fresh instanceof HTMLSelectElement || fresh instanceof HTMLInputElement ? fresh.value : "";
  patchAttributes(shown, fresh);
  if (!shown.hasAttribute("data-own-children")) patchChildren(shown, fresh);
  if (shown instanceof HTMLInputElement) shown.checked = fresh.hasAttribute("checked");
  if ((shown instanceof HTMLSelectElement || shown instanceof HTMLInputElement) && shown.value !== value) shown.value = value;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
}

/**
 * Pairs children by their id or, without one, by their kind and order.
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchChildren(shown, fresh) {
  const unpaired = Map.groupBy(shown.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => ({ child, old: unpaired.get(keyOf(child))?.shift() }));
  for (const gone of [...unpaired.values()].flat()) gone.remove();

  let next = shown.firstChild;
  for (const { child, old } of pairs) {
    // White space gives way, or a new row would make every row after it move.
    while (next && next !== old && old instanceof Element && isBlank(next)) next = next.nextSibling;
    if (old && old === next) next = old.nextSibling;
    else shown.insertBefore(old ?? child, next);

    if (old instanceof Element && child instanceof Element) patchElement(old, child);
    else if (old && old.nodeValue !== child.nodeValue && !isSelected(old)) old.nodeValue = child.nodeValue;
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element && node.id ? `#${node.id}` : node.nodeName;
}

/** @param {Node} node */
function isBlank(node) {
  return node instanceof Text && node.data.trim() === "";
}

/** @param {Node} node */
export function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}
