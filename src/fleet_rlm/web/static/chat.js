// Chat, over the API's socket. The server renders what is stored; only the reply that is being written is drawn here.
import { forget, remember } from "./drafts.js";
import { NO_SERVER, senders, showStatus, valuesOf } from "./forms.js";
import { refresh } from "./live.js";

const main = document.querySelector("main"), FIRST_MESSAGE = "first message";
const COMMAND = /^\/(amend|answer|cost|diff|exit|help|land|missions|model|skills|steer|sync|verify)(\s|$)/;
const NO_COMMANDS = "That is a command of the terminal, so it was not sent. Here, a mission's questions are above, and the edits have their buttons.";

function connect(start, onFrame, onClose) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/do/chat`);
  socket.onopen = () => socket.send(JSON.stringify({ type: "start", ...start }));
  socket.onmessage = ({ data }) => onFrame(JSON.parse(data));
  socket.onclose = onClose;
  return socket;
}

// The chat's own page sends the first message, and so still has it if that fails.
async function begin(form) {
  const { text, repo_url, repo_ref, context_paths, batch_concurrency } = await valuesOf(form);
  const id = await new Promise((resolve, reject) => {
    const onFrame = (frame) => {
      if (frame.type === "ready") return resolve(frame.chat.id);
      reject(new Error(frame.error));
      socket.close();
    };
    const socket = connect({ repo_url, repo_ref, context_paths, batch_concurrency }, onFrame, () => reject(new Error(NO_SERVER)));
  });
  if (text) sessionStorage.setItem(FIRST_MESSAGE, text);
  return { go: `/chats/${id}` };
}

function join() {
  const form = document.getElementById("message"), box = form.elements.text, draft = document.getElementById("draft");
  let socket, ready, waiting, writing = "", isVerifying = false, autoScrolls = true, first = sessionStorage.getItem(FIRST_MESSAGE);

  const settle = (error) => {
    if (error && waiting) waiting.reject(new Error(error));
    else waiting?.resolve();
    waiting = undefined;
  };
  const draw = () => {
    draft.textContent = writing;
    document.body.classList.toggle("working", isVerifying || main.dataset.status === "running");
    if (autoScrolls && overflow() > 0) scrollBy(0, overflow() + 16);
  };
  const overflow = () => form.previousElementSibling.getBoundingClientRect().bottom - form.getBoundingClientRect().top;
  const onFrame = (frame) => {
    if (frame.type === "delta") {
      writing = (frame.restart ? "" : writing) + frame.text;
      draw();
    } else if (frame.type === "error") {
      if (waiting) settle(frame.error);
      else showStatus(form, frame.error, "bad");
      refresh();
      if (!ready) socket.close();
    } else if (frame.type === "ready") {
      ready = true;
      showStatus(form, "");
      if (first) form.requestSubmit();
      first = null;
    } else {
      if (waiting?.kinds.includes(frame.event.data.kind)) settle();
      const { kind, text } = frame.event.data;
      if (kind !== "reply" || text) writing = ""; // It stays drawn until the stored reply takes its place.
      refresh();
    }
  };
  const open = () => {
    socket = connect({ chat_id: main.dataset.chat, after: Number(main.dataset.after) }, onFrame, () => {
      ready = false;
      writing = "";
      settle(NO_SERVER);
      refresh();
      setTimeout(open, 2000);
    });
  };
  const request = (frame, kinds) =>
    new Promise((resolve, reject) => {
      if (!ready) throw new Error("This page is not connected to the chat. It keeps trying.");
      if (waiting) throw new Error("The chat is busy. Wait for it, or stop it.");
      waiting = { resolve, reject, kinds };
      socket.send(JSON.stringify(frame));
    });

  senders.set("message", async () => {
    const text = box.value, controls = document.getElementById("controls");
    if (COMMAND.test(text.trim())) throw new Error(NO_COMMANDS);
    const batch_concurrency = Number(controls.elements.batch_concurrency.placeholder); // For an empty field.
    await request({ type: "message", text, batch_concurrency, ...(await valuesOf(controls)) }, ["message"]);
    if (box.value === text) box.value = "";
    remember(box);
    forget(controls);
    autoScrolls = true;
  });
  senders.set("controls", async () => box.focus());
  senders.set("land", async (land, button) => {
    const value = button?.value;
    const frame = { type: "land", message: land.elements.message.value, accept: value === "accept" };
    if (frame.accept) frame.verdict_event = Number(button.dataset.verdict);
    isVerifying = true;
    draw();
    try {
      await (value === "verify" ? request({ type: "verify" }, ["verdict"]) : request(frame, ["landing"]));
      await refresh();
      autoScrolls = true; // The verdict is at the end of the conversation.
    } finally {
      isVerifying = false;
      draw();
    }
  });
  document.getElementById("stop").addEventListener("click", () => ready && socket.send('{"type": "cancel"}'));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  addEventListener("scroll", () => (autoScrolls = overflow() < 40));
  main.addEventListener("refreshed", draw);

  sessionStorage.removeItem(FIRST_MESSAGE);
  box.value = first ?? box.value;
  remember(box);
  draw();
  open();
}

export function startChat() {
  senders.set("composer", (form) => (form.elements.mode.value === "chat" ? begin(form) : undefined));
  if (main.dataset.chat) join();
}
