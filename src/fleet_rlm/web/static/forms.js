// Sends forms as JSON, and shows the result in the form itself, so that an error loses nothing that was typed.
//
// On a form: data-send is the method and the URL; data-upload the URL for its files; data-confirm a question to ask
// first; data-done the words for success; data-reset the fields to empty then, or all; data-changes sends only what was
// changed, with null for an emptied field; data-after names a form that must be saved first.
// On a field: a dot in its name nests it, and data-lines makes it a list.
import { forget } from "./drafts.js";
import { refresh } from "./live.js";

export const senders = new Map(); // By a form's id: a function that may send it in another way.

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target, own = senders.get(form.getAttribute("id"));
    if (!(own || form.dataset.send || form.dataset.upload)) return;
    event.preventDefault();
    if (!form.hasAttribute("aria-busy")) submit(form, () => own?.(form, event.submitter) ?? send(form));
  });
  // A restored draft would otherwise look like what is saved.
  const mark = (form) => form?.dataset.done && showStatus(form, isDirty(form) ? "Not saved yet." : "", "warn");
  document.addEventListener("input", ({ target }) => mark(target.form));
  document.addEventListener("reset", ({ target }) => target.dataset.done && (forget(target), showStatus(target, "")));
  for (const form of document.forms) mark(form);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.target.form?.requestSubmit();
  });
}

export function showStatus(form, text, tone = "") {
  const status = form.querySelector(".form-status");
  status.textContent = text;
  status.className = `form-status ${tone}`;
}

async function submit(form, work) {
  if (form.dataset.confirm && !(await confirmed(form.dataset.confirm))) return;
  form.setAttribute("aria-busy", "true");
  showStatus(form, "");
  try {
    const other = document.getElementById(form.dataset.after);
    if (other && isDirty(other)) throw new Error("Your edits below are not saved. Save or undo them first.");
    const { go, message = form.dataset.done ?? "" } = (await work()) ?? {};
    const names = form.dataset.reset?.split(" ").filter(Boolean);
    if (names) forget(form, names);
    if (go) {
      for (const name of names ?? []) form.elements[name].value = ""; // The Back button would bring them back.
      return location.assign(go);
    }
    await refresh();
    if (names) form.reset();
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
  const body = method === "DELETE" ? undefined : JSON.stringify(await valuesOf(form));
  return request(method, url, body, "application/json");
}

async function request(method, url, body, type) {
  const response = await fetch(url, { method, body, headers: { "Content-Type": type } }).catch(() => {
    throw new Error("The server is not answering. Start it again, and try once more.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error ?? `The server answered with status ${response.status}.`);
  return answer;
}

async function upload(form) {
  const { files, folder, replace } = form.elements, all = filesOf(files);
  try {
    for (const [at, file] of all.entries()) {
      showStatus(form, `Uploading ${file.name}, ${at + 1} of ${all.length}…`);
      const path = [...folder.value.split("/").filter(Boolean), file.name].join("/");
      const query = new URLSearchParams({ path, replace: replace.checked });
      await request("PUT", `${form.dataset.upload}?${query}`, file, "application/octet-stream");
    }
  } catch (error) {
    refresh(); // Those before it are there.
    throw error;
  }
  files.value = "";
  return { message: `Uploaded ${all.length === 1 ? all[0].name : `${all.length} files`}.` };
}

function filesOf(field) {
  const limit = Number(field.dataset.maxSize), large = [...field.files].find((file) => file.size > limit);
  if (large) throw new Error(`${large.name} is larger than the limit of ${Math.round(limit / 2 ** 20)} MB.`);
  return [...field.files];
}

export async function valuesOf(form) {
  const values = {}, onlyChanges = "changes" in form.dataset;
  for (const field of form.elements) {
    if (field.dataset.clears && field.checked) values[field.dataset.clears] ??= null;
    const isShown = field.type === "hidden" || field.getClientRects().length;
    if (!field.name || field.disabled || !isShown || (field.type === "radio" && !field.checked)) continue;
    const value = await valueOf(field);
    if (onlyChanges ? !isChanged(field) : value === null) continue;
    const [outer, inner] = field.name.split(".");
    if (inner) (values[outer] ??= {})[inner] = value;
    else values[outer] = value;
  }
  return values;
}

function isDirty(form) {
  return [...form.elements].some((field) => field.matches("input, textarea, select") && isChanged(field));
}

function isChanged(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;
}

async function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if ("lines" in field.dataset) return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!field.value.trim()) return null;
  if (field.type === "number") return field.valueAsNumber;
  if (field.type !== "file") return field.type === "text" ? field.value.trim() : field.value;
  const [file] = filesOf(field), reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
  return { name: file.name, data: reader.result.split(",")[1] ?? "" };
}
