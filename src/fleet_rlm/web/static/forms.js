// Sends forms as JSON, and shows the result in the form itself, so that an error loses nothing that was typed.
//
// On a form: data-send is the method and the URL; data-upload the URL for its files; data-confirm a question to ask
// first; data-done the words for success; data-reset the fields to empty then, or all; data-changes sends only what was
// changed, with null for an emptied field. A form with data-done is an editor, which can hold unsaved changes: a form
// with data-after-saving waits until the named editor, or every one, has none, and one with data-with-unsaved sends
// them along. data-go is the page to open on success.
// On a field: a dot in its name nests it, data-lines makes it a list, and data-json says that its value is JSON.
import { forget } from "./drafts.js";
import { refresh } from "./live.js";

const OUTDATED = "outdated results";
export const NO_SERVER = "The server is not answering. Start it again, and try once more.";
export const senders = new Map(); // By a form's id: a function that may send it in another way.

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target, own = senders.get(form.getAttribute("id"));
    if (!(own || form.dataset.send || form.dataset.upload)) return;
    event.preventDefault();
    if (!form.hasAttribute("aria-busy")) submit(form, () => own?.(form, event.submitter) ?? send(form));
  });
  // A restored draft would otherwise look like what is saved.
  const mark = (form) => showStatus(form, isDirty(form) ? "Not saved yet." : "", "warn");
  document.addEventListener("input", ({ target }) => {
    if (!target.form?.querySelector(".form-status") || target.form.hasAttribute("aria-busy")) return;
    if (!target.form.dataset.done) return showStatus(target.form, "");
    mark(target.form);
    outdateResults();
  });
  document.addEventListener("reset", ({ target }) => {
    if (!target.dataset.done) return;
    if (isDirty(target)) outdateResults();
    forget(target);
    clearStatuses();
    showStatus(target, "");
  });
  if (resultsId() && resultsId() === sessionStorage.getItem(OUTDATED)) outdateResults();
  for (const form of unsaved()) {
    mark(form);
    form.closest("details")?.setAttribute("open", "");
  }
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.target.form?.requestSubmit();
  });
}

// Hides what was found with other values than the editors now hold, and keeps it hidden after a reload.
function outdateResults() {
  document.body.classList.add("edited");
  if (resultsId()) sessionStorage.setItem(OUTDATED, resultsId());
}

function resultsId() {
  return document.querySelector("[data-outdated-by-edits]")?.dataset.outdatedByEdits;
}

export function showStatus(form, text, tone = "") {
  const status = form.querySelector(".form-status");
  status.textContent = text;
  status.className = `form-status ${tone}`;
}

// What another form has said may no longer hold. An editor's word on its unsaved text still does.
function clearStatuses() {
  const editors = unsaved();
  for (const form of document.querySelectorAll("form:has(.form-status):not([aria-busy])")) {
    if (!editors.includes(form)) showStatus(form, "");
  }
}

function unsaved() {
  return [...document.querySelectorAll("form[data-done]")].filter(isDirty);
}

async function submit(form, work) {
  if (form.dataset.confirm && !(await confirmed(form.dataset.confirm))) return;
  form.setAttribute("aria-busy", "true");
  showStatus(form, "");
  try {
    const awaited = unsaved().filter((editor) => ["", editor.getAttribute("id")].includes(form.dataset.afterSaving));
    if (awaited.length) {
      for (const editor of awaited) editor.closest("details")?.setAttribute("open", "");
      throw new Error("Your edits below are not saved. Save or undo them first.");
    }
    const { go = form.dataset.go, message = form.dataset.done ?? "" } = (await work()) ?? {};
    const names = form.dataset.reset?.split(" ").filter(Boolean);
    if (names) forget(form, names);
    if (go) {
      for (const name of names ?? []) form.elements[name].value = ""; // The Back button would bring them back.
      return location.assign(go);
    }
    await refresh();
    if (names) form.reset();
    if ("withUnsaved" in form.dataset) document.body.classList.remove("edited");
    clearStatuses();
    showStatus(form, message, "good");
  } catch (error) {
    showStatus(form, error.message, "bad");
  } finally {
    form.removeAttribute("aria-busy");
  }
}

function confirmed(question) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function send(form) {
  if (form.dataset.upload) return upload(form);
  const [method, url] = form.dataset.send.split(" ");
  const values = await valuesOf(form);
  if ("withUnsaved" in form.dataset) values.unsaved = Object.assign({}, ...(await Promise.all(unsaved().map(valuesOf))));
  return request(method, url, method === "DELETE" ? undefined : JSON.stringify(values), "application/json");
}

async function request(method, url, body, type) {
  const response = await fetch(url, { method, body, headers: { "Content-Type": type } }).catch(() => {
    throw new Error(NO_SERVER);
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error ?? `The server answered with status ${response.status}.`);
  return answer;
}

// A file that is refused does not keep the others back, and only such files stay chosen.
async function upload(form) {
  const { files, folder, replace } = form.elements, all = [...files.files], left = new DataTransfer(), problems = [];
  for (const [at, file] of all.entries()) {
    showStatus(form, `Uploading ${file.name}, ${at + 1} of ${all.length}…`);
    const path = [...folder.value.split("/").filter(Boolean), file.name].join("/");
    const query = new URLSearchParams({ path, replace: replace.checked });
    try {
      await request("PUT", `${form.dataset.upload}?${query}`, checkedSize(file, files), "application/octet-stream");
    } catch (error) {
      left.items.add(file);
      problems.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    }
  }
  files.files = left.files;
  if (!problems.length) return { message: `Uploaded ${all.length === 1 ? all[0].name : `${all.length} files`}.` };
  await refresh();
  const tally = all.length > 1 ? [`Uploaded ${all.length - problems.length} of ${all.length} files.`] : [];
  throw new Error([...tally, ...problems].join("\n"));
}

function checkedSize(file, field) {
  const limit = Number(field.dataset.maxSize);
  if (file.size > limit) throw new Error(`${file.name} is larger than the limit of ${Math.round(limit / 2 ** 20)} MB.`);
  return file;
}

export async function valuesOf(form) {
  const values = {}, onlyChanges = "changes" in form.dataset;
  for (const field of form.elements) {
    if (field.dataset.clears && field.checked) values[field.dataset.clears] ??= null;
    const isShown = field.type === "hidden" || field.getClientRects().length;
    if (!field.name || field.disabled || !isShown || (field.type === "radio" && !field.checked)) continue;
    const value = await valueOf(field);
    if (onlyChanges && field.type !== "hidden" ? !isChanged(field) : value === null) continue;
    const [outer, inner] = field.name.split(".");
    if (inner) (values[outer] ??= {})[inner] = value;
    else values[outer] = value;
  }
  return values;
}

function isDirty(form) {
  return [...form.elements].some((field) => field.matches("input:not([type=hidden]), textarea, select") && isChanged(field));
}

function isChanged(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;
}

async function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if ("json" in field.dataset) return JSON.parse(field.value);
  if ("lines" in field.dataset) return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!field.value.trim()) return null;
  if (field.type === "number") return field.valueAsNumber;
  if (field.type !== "file") return field.type === "text" ? field.value.trim() : field.value;
  const file = checkedSize(field.files[0], field), reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
  return { name: file.name, data: reader.result.split(",")[1] ?? "" };
}
