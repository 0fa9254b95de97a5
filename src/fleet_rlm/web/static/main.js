import { startChat } from "./chat.js";
import { keepDrafts } from "./drafts.js";
import { handleForms } from "./forms.js";
import { stayCurrent } from "./live.js";

function offerThemes() {
  const root = document.documentElement, button = document.getElementById("theme");
  const next = { auto: "dark", dark: "light", light: "auto" };
  const label = () => (button.textContent = `Theme: ${root.dataset.theme}`);
  button.addEventListener("click", () => {
    root.dataset.theme = next[root.dataset.theme] ?? "auto";
    label();
    localStorage.setItem("theme", root.dataset.theme);
  });
  label();
}

function showEdgesUnderThePointer() {
  document.addEventListener("pointerover", ({ target }) => {
    const highlighted = document.querySelector(".graph .highlighted");
    const numbers = target.closest(".graph .node")?.dataset.edges;
    const edges = numbers ? highlighted.previousElementSibling.getAttribute("d").split(/(?=M)/) : [];
    highlighted?.setAttribute("d", numbers ? numbers.split(" ").map((number) => edges[number]).join("") : "");
  });
}

// A page can take seconds, as when it opens a volume on Daytona.
function showLoading() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']:not([href^='/api/'], [href^='/do/'], [href*='#'])");
    if (link && !(event.metaKey || event.ctrlKey || event.shiftKey)) document.body.classList.add("loading");
  });
  addEventListener("pageshow", () => document.body.classList.remove("loading"));
}

offerThemes();
showEdgesUnderThePointer();
showLoading();
keepDrafts();
handleForms();
stayCurrent();
startChat();
