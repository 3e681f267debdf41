// What every page has: buttons that call the API, buttons that copy, menus, and forms that send themselves.

import { call, leaveFor, say, whileBusy } from "./api.js";
import { refresh } from "./live.js";

const SETTLE_MILLISECONDS = 700;
const actionButtons = () => [...document.querySelectorAll("button[data-url]")];
const seenButtons = new WeakSet(actionButtons());

function act(button) {
  const { url, method, question, then } = button.dataset;
  let { body } = button.dataset;
  if (JSON.parse(body).reason === "") {
    const reason = prompt(question); // the user fills in a blank reason
    if (reason === null) return;
    body = JSON.stringify({ reason });
  } else if (question && !confirm(question)) return;
  whileBusy(button, async () => {
    if ((await call(url, body, method)) && then) leaveFor(then);
    else await refresh();
  });
}

// A click on a button that has only just appeared was meant for what was there before.
function holdNewButtons() {
  for (const button of actionButtons().filter((one) => !seenButtons.has(one))) {
    seenButtons.add(button);
    button.disabled = true;
    setTimeout(() => (button.disabled = false), SETTLE_MILLISECONDS);
  }
}

// The clipboard is closed to a page that came over plain HTTP, but a selection can still be copied.
async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  await (navigator.clipboard?.writeText(code.textContent).catch(() => {}) ?? document.execCommand("copy"));
  const icon = button.querySelector("use");
  icon.setAttribute("href", "#i-check");
  setTimeout(() => icon.setAttribute("href", "#i-copy"), 1500);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (!menu.contains(except)) menu.open = false;
}

document.addEventListener("click", ({ target, detail }) => {
  closeMenus(target);
  const button = target.closest("button");
  const isRepeated = detail > 1; // the rest of a double click, under which another button may have moved
  if (button?.dataset.url && !isRepeated) act(button);
  else if (button?.matches(".copy")) copy(button);
  else if (target.id === "toast") say("");
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[aria-keyshortcuts='/']");
  if (event.key === "Escape") {
    event.target.closest(".menu[open]")?.querySelector("summary").focus();
    closeMenus(null);
    say("");
  } else if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.select();
  }
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-submits]")) return;
  if (target.matches("select:focus")) sessionStorage.focusedField = target.name; // so that the next arrow key goes on
  target.form.requestSubmit();
});

if (sessionStorage.focusedField) document.getElementsByName(sessionStorage.focusedField)[0]?.focus();
sessionStorage.removeItem("focusedField");

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "get" || event.defaultPrevented) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  location.assign(location.pathname + (query.size ? `?${query}` : ""));
});

document.addEventListener("refreshed", holdNewButtons);

// After Back, a browser puts back what was chosen to leave the page, which is not what the page shows.
addEventListener("pageshow", ({ persisted }) => {
  const isBack = persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (isBack) setTimeout(() => document.querySelectorAll("form:has([data-submits])").forEach((form) => form.reset()));
});
