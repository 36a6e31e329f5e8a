// A Feed is one request that is repeated, and its latest outcome. Each has its own
// pace, so that one which waits for the store holds up no other.

import { get } from './api.js';

const retryAfter = 2000;

export class Feed {
  value; // kept through errors, so that the page can show what was last known
  error;
  at; // when value arrived
  #pending = false;
  #again = false;
  #asked = -Infinity;
  #life = new AbortController();

  // every is in milliseconds; Infinity asks once. poll asks only while isWanted.
  constructor(name, params, every = 2000, isWanted = () => true) {
    Object.assign(this, { name, params, every, isWanted });
  }

  // onchange is called after each outcome.
  static onchange = () => {};

  poll() {
    const isDue = performance.now() - this.#asked >= (this.error ? retryAfter : this.every);
    if (isDue && !this.#pending && this.isWanted()) this.refresh();
  }

  // close gives up a request that waits, since a browser has only six connections.
  close() {
    this.#life.abort();
  }

  async refresh() {
    if (this.#pending) {
      this.#again = true; // the answer on its way may be from before an action
      return;
    }
    [this.#pending, this.#again, this.#asked] = [true, false, performance.now()];
    try {
      [this.value, this.error, this.at] = [await get(this.name, this.params, this.#life.signal), undefined, new Date()];
    } catch (error) {
      this.error = error;
    }
    if (this.#life.signal.aborted) return;
    this.#pending = false;
    if (this.#again) this.refresh();
    Feed.onchange();
  }
}
