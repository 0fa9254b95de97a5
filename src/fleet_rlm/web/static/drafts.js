// What is typed into a form with an id is kept across reloads, until its tab is closed. A password never is.

const isKept = (field) => field.name && field.form?.getAttribute("id") && !["password", "file", "hidden"].includes(field.type);
// An editor's `seen` is the digest of what it edits: a draft of an older text would undo what has been saved since.
// Another form may give data-version, which changes once what its draft was for is over.
const versionOf = (form) => form.dataset.version ?? (form.dataset.done && form.elements.seen?.value);
const keyOf = ({ form, name }) =>
  JSON.stringify([location.pathname, location.search.match(/path=[^&]*/), form.getAttribute("id"), name, versionOf(form)]);
const restored = new WeakSet();

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => remember(target));
  restoreDrafts();
}

export function remember(field) {
  try {
    if (isKept(field)) sessionStorage.setItem(keyOf(field), field.type === "checkbox" ? field.checked : field.value);
  } catch {
    // The storage is full or turned off, and the field still has its text.
  }
}

export function restoreDrafts() {
  for (const field of document.querySelectorAll("main :is(input, textarea, select):enabled")) {
    const draft = !restored.has(field) && isKept(field) ? sessionStorage.getItem(keyOf(field)) : null;
    restored.add(field);
    if (draft === null) continue;
    if (field.type === "radio") field.checked = field.value === draft;
    else if (field.type === "checkbox") field.checked = draft === "true";
    else field.value = draft;
  }
}

// Removes the drafts of the named fields, or of all.
export function forget(form, names = []) {
  for (const field of form.elements) {
    if (isKept(field) && (!names.length || names.includes(field.name))) sessionStorage.removeItem(keyOf(field));
  }
}
