// Keeps the page current. Its address holds every filter, so a view can be reloaded or come back to.

import { Log } from "./log.js";
import { patch } from "./patch.js";
import { Pulse } from "./pulse.js";
import { showTipsIn } from "./tips.js";

const INTERVAL_MS = 2000;
const SOON_MS = 300;
const TYPING_MS = 120;
const ANSWER_MS = 15000;

/** @param {string} id */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

const pulse = new Pulse(byId("pulse"));
let paused = false;
let timer = 0;
let request = new AbortController();
/** @type {Log | undefined} */
let log;

/** Drops any update under way, whose filters may be out of date. @param {number} delay */
function updateIn(delay) {
  request.abort();
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

async function update() {
  request = new AbortController();
  const { signal } = request;
  const askedAt = Date.now();
  const page = await fetchPage(signal);
  if (signal.aborted) return;
  const main = page?.getElementById("main");
  const freshness = page?.getElementById("freshness");
  byId("offline").hidden = Boolean(main);
  if (main && freshness) {
    patch(byId("freshness"), freshness);
    patch(byId("main"), main);
    followLog();
  }
  // An answer that took longer than the server waits may have been drawn before a sleep.
  const drawnAt = Math.min(Date.now(), askedAt + INTERVAL_MS);
  pulse.liveUntil(drawnAt + Number(freshness?.dataset.liveMs ?? 0));
  if (!paused && !document.hidden) updateIn(main ? nextDelay() : INTERVAL_MS);
}

/** A read that is under way is picked up soon, and before what is shown grows old. */
function nextDelay() {
  if (document.getElementById("trouble")) return INTERVAL_MS;
  if (document.querySelector("[aria-busy]")) return SOON_MS;
  return Math.min(INTERVAL_MS, Math.max(pulse.left / 2, 2 * SOON_MS));
}

/** @param {AbortSignal} signal */
async function fetchPage(signal) {
  try {
    const response = await fetch(location.href, {
      headers: { "Chart-Width": String(Math.round(document.querySelector(".card > header")?.clientWidth ?? 0)) },
      signal: AbortSignal.any([signal, AbortSignal.timeout(ANSWER_MS)]),
    });
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

function followLog() {
  const box = document.getElementById("log");
  if (log && (log.box !== box || log.source !== box.dataset.source)) {
    log.replaced = true;
    log = undefined;
  }
  if (box) log ??= new Log(box);
  log?.update();
}

/** @param {URL | string} address @param {number} delay */
function showView(address, delay) {
  history.replaceState(null, "", address);
  updateIn(delay);
}

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const address = new URL(location.href);
  if (target.value) address.searchParams.set(target.name, target.value);
  else address.searchParams.delete(target.name);
  if (!target.closest("#spend")) address.searchParams.delete("page");
  showView(address, target.type === "search" ? TYPING_MS : 0);
});

addEventListener("submit", (event) => event.preventDefault());

addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // "Clear the filters" goes away, and would take the focus with it.
  if (link.closest("#no-match")) {
    const search = /** @type {HTMLInputElement} */ (byId("search"));
    search.value = "";
    search.focus();
  }
  showView(link.href, 0);
});

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("resize", () => updateIn(SOON_MS));
document.addEventListener("visibilitychange", () => {
  pulse.show();
  if (!paused && !document.hidden) updateIn(0);
});

const pause = byId("pause");
pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  request.abort();
  clearTimeout(timer);
  pulse.pause(paused);
  if (!paused) update();
});

showTipsIn(byId("tip"));
update();
