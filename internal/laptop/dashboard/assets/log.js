// Follows a job's output. It is only ever put into text nodes, and only its end is kept.

import { isSelected } from "./patch.js";

const MOST_LINES = 2000;
const MOST_LINE_LENGTH = 2000;

/** @typedef {{attempt: number, data: string | null}} Chunk The data is in base64. */
/** @typedef {{chunks: Chunk[], skipped: boolean, cursor: string, complete: boolean, problem: string}} Reply */

const ESCAPE_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\p{Bidi_Control}]/gu;

/**
 * A progress bar redraws its line after each carriage return, and only the last drawing counts.
 * @param {string} line
 */
function lastDrawing(line) {
  let end = line.length;
  while (line[end - 1] === "\r") end--;
  return line.slice(line.lastIndexOf("\r", Math.max(end - 1, 0)) + 1, end + 1).slice(0, 2 * MOST_LINE_LENGTH);
}

/** @param {string} line */
function plain(line) {
  const text = lastDrawing(line).replace("\r", "").replace(ESCAPE_CODES, "").replace(CONTROLS, "\ufffd");
  return text.length > MOST_LINE_LENGTH ? `${text.slice(0, MOST_LINE_LENGTH)}…` : text;
}

export class Log {
  #cursor = "";
  #attempt = 0;
  #complete = false;
  #reading = false;
  #decoder = new TextDecoder();
  /** @type {{text: string, element: HTMLElement} | null} The line that has not ended yet. */
  #open = null;

  /** @param {HTMLElement} box */
  constructor(box) {
    this.box = box;
    this.source = box.dataset.source;
    box.replaceChildren();
  }

  /** Adds what is new. */
  async update() {
    if (this.#complete || this.#reading) return;
    this.#reading = true;
    try {
      const response = await fetch(`${this.source}&after=${encodeURIComponent(this.#cursor)}`);
      /** @type {Reply} */
      const reply = await response.json();
      if (!this.replaced) this.#show(reply);
    } catch {
      // The page itself says when the dashboard is gone.
    } finally {
      this.#reading = false;
    }
  }

  /** Set once another Log has the box. */
  replaced = false;

  /** @param {Reply} reply */
  #show(reply) {
    const box = this.box;
    const following = box.scrollHeight - box.scrollTop - box.clientHeight < 20 && !isSelected(box);
    // Someone who reads further up keeps their lines: the log waits for them.
    if (!following && box.childElementCount >= MOST_LINES) return;
    document.getElementById("log-problem")?.replaceChildren(reply.problem && `The log cannot be read: ${reply.problem}`);
    if (reply.skipped) this.#remark(this.#cursor ? "Some output is left out here" : "Earlier output is left out");
    for (const { attempt, data } of reply.chunks) {
      if (attempt !== this.#attempt) this.#remark(`Attempt ${attempt}`);
      this.#attempt = attempt;
      const bytes = Uint8Array.from(atob(data ?? ""), (character) => character.charCodeAt(0));
      this.#write(this.#decoder.decode(bytes, { stream: true }));
    }
    this.#cursor = reply.cursor;
    this.#complete = reply.complete;
    if (!following) return;
    for (let extra = box.childElementCount - MOST_LINES; extra > 0; extra--) box.firstElementChild?.remove();
    box.scrollTop = box.scrollHeight;
  }

  /** @param {string} text */
  #remark(text) {
    const line = this.#newLine();
    line.className = "remark";
    line.textContent = text;
    this.#open = null;
    this.#decoder = new TextDecoder();
  }

  /** @param {string} text */
  #write(text) {
    const pieces = text.split("\n");
    if (pieces.length > MOST_LINES + 1) {
      pieces.splice(0, pieces.length - MOST_LINES - 1);
      this.#open = null;
    }
    pieces.forEach((piece, i) => {
      if (i > 0) this.#open = null;
      if (piece === "" && i === pieces.length - 1) return;
      this.#open ??= { text: "", element: this.#newLine() };
      this.#open.text = lastDrawing(this.#open.text + piece);
      this.#open.element.textContent = plain(this.#open.text);
    });
  }

  #newLine() {
    return this.box.appendChild(document.createElement("div"));
  }
}
