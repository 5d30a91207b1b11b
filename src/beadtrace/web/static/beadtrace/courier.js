// Posts to the server until it answers. The server counts a resent answer once.

import { find, pause } from "./desk.js";

const TIMEOUT_MS = 8000;

/** Resolves to the reply, or to null where only loading the page again can help. */
export async function post(url, fields) {
  const csrfmiddlewaretoken = document.querySelector("[name=csrfmiddlewaretoken]").value;
  const body = new URLSearchParams({ ...fields, csrfmiddlewaretoken });
  for (let wait = 0.5; ; wait = Math.min(5, wait * 2)) {
    try {
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      const response = await fetch(url, { method: "POST", body, redirect: "manual", signal });
      if (response.status < 500 && response.status !== 429) {
        find("offline").hidden = true;
        return response.ok ? await response.json() : null;
      }
    } catch {
      // No connection: the notice below says so, and the loop tries again.
    }
    find("offline").hidden = false;
    await pause(wait);
  }
}

/** Keeps an answer on the device until the server has it, even if the page is closed. */
export class Outbox {
  constructor(url, name) {
    this.url = url;
    this.key = `beadtrace:${name}`;
  }

  get waiting() {
    return JSON.parse(localStorage.getItem(this.key));
  }

  async send(answer) {
    localStorage.setItem(this.key, JSON.stringify(answer));
    const reply = await post(this.url, answer);
    if (reply) this.discard();
    return reply;
  }

  discard() {
    localStorage.removeItem(this.key);
  }
}
