// Says how far the page can be trusted. "Live" lapses by itself, so it never outlasts a hung request, a hidden tab or a sleep.

const WORDS = { live: "Live", old: "Updating…", stale: "Out of date", paused: "Paused" };

export class Pulse {
  #liveUntil = 0;
  #timer = 0;
  #paused = false;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
  }

  /** The milliseconds for which what is shown is still fresh. */
  get left() {
    return this.#liveUntil - Date.now();
  }

  /** @param {number} moment by Date.now(), which unlike a timer goes on while the machine sleeps. */
  liveUntil(moment) {
    this.#liveUntil = moment;
    this.show();
  }

  /** @param {boolean} paused */
  pause(paused) {
    this.#paused = paused;
    this.show();
  }

  show() {
    const troubled = document.querySelector("#offline:not([hidden]), #trouble") !== null;
    const state = this.#paused ? "paused" : troubled ? "stale" : this.left > 0 ? "live" : "old";
    clearTimeout(this.#timer);
    if (state === "live") this.#timer = setTimeout(() => this.show(), Math.min(this.left, 250));
    if (this.element.dataset.state === state) return;
    this.element.dataset.state = state;
    this.element.textContent = WORDS[state];
  }
}
