// Makes one element like another with the fewest changes, so that focus, typing, scrolling and open details stay.
// Children are paired by id, and else by order. What is marked data-keep belongs to a script.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function keyOf(node) {
  return `${node.nodeName} ${node.getAttribute?.("id") ?? ""} ${node.dataset?.send ?? ""} ${"keep" in (node.dataset ?? {})}`;
}

function morphChildren(old, fresh) {
  const unpaired = new Map();
  for (const node of [...old.childNodes].reverse()) {
    const key = keyOf(node);
    if (!unpaired.has(key)) unpaired.set(key, []);
    unpaired.get(key).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [unpaired.get(keyOf(node))?.pop(), node]);
  for (const nodes of unpaired.values()) for (const node of nodes) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // To move an element would take its focus, so the text between elements is removed instead.
    if (kept?.nodeType === Node.ELEMENT_NODE) {
      while (next && next !== kept && next.nodeType !== Node.ELEMENT_NODE) {
        const text = next;
        next = next.nextSibling;
        text.remove();
      }
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}
