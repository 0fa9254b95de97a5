// Keeps a page current by fetching it again. On <main>, data-events names a stream that says when, from data-after on,
// and data-poll gives the seconds between polls, for changes that no event reports, such as a process that has died.
import { restoreDrafts } from "./drafts.js";
import { morph } from "./morph.js";

const main = document.querySelector("main"), banner = document.getElementById("connection");
const RETRY = 2000;
let running = null, queued = null, notBefore = 0, due = 0, timer, source;

// Resolves once the page shows what was true at the call.
export function refresh() {
  if (!running) return (running = load().finally(() => (running = null)));
  return (queued ??= running.then(() => {
    queued = null;
    return refresh();
  }));
}

async function load() {
  clearTimeout(timer);
  timer = undefined;
  const began = performance.now();
  let problem = "";
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    await new Promise((resolve) => setTimeout(resolve)); // A key press can be handled between the two long tasks.
    if (response.status === 401) problem = "This browser is no longer signed in. Reload the page.";
    else if (response.status > 404 || !page.querySelector("main")) problem = "The server has a problem. Trying again…";
    else show(page);
  } catch {
    problem = "The server is not answering. Your work is kept. Trying again…";
  }
  if (banner.textContent !== problem) banner.textContent = problem;
  const now = performance.now();
  notBefore = now + Math.min(3000, Math.max(250, 3 * (now - began))); // A slow page is fetched less often.
  if (problem) later(RETRY);
  else watch();
}

function show(page) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  document.title = page.title;
  morph(main, page.querySelector("main"));
  restoreDrafts();
  if (focused && !focused.isConnected) main.focus({ preventScroll: true });
  main.dispatchEvent(new Event("refreshed"));
}

function later(wait) {
  if (timer !== undefined && due <= performance.now() + wait) return;
  clearTimeout(timer);
  due = performance.now() + wait;
  timer = setTimeout(refresh, wait);
}

function watch() {
  const { events, after, feature, poll } = document.hidden ? {} : main.dataset;
  if (poll) later(1000 * poll);
  if (!events || source?.readyState === EventSource.CLOSED) {
    source?.close(); // A browser has only six connections to a server, so hidden tabs hold none.
    source = undefined;
  }
  if (!events || source) return;
  let isScheduled = false;
  const schedule = () => {
    if (isScheduled) return;
    isScheduled = true;
    Promise.resolve(running).then(() => {
      isScheduled = false;
      later(Math.max(0, notBefore - performance.now()));
    });
  };
  source = new EventSource(`${events}?after=${after}`);
  source.onerror = schedule;
  source.onmessage = ({ data }) => {
    if (!feature || [feature, null].includes(JSON.parse(data).feature)) schedule();
  };
}

export function stayCurrent() {
  document.addEventListener("visibilitychange", () => (!document.hidden && main.dataset.poll ? refresh() : watch()));
  watch();
}
