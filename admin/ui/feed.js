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

  // every is in milliseconds; Infinity asks once.
  constructor(name, params, every = 2000) {
    Object.assign(this, { name, params, every });
  }

  // onchange is called after each outcome.
  static onchange = () => {};

  poll() {
    if (!this.#pending && performance.now() - this.#asked >= (this.error ? retryAfter : this.every)) this.refresh();
  }

  async refresh() {
    if (this.#pending) {
      this.#again = true; // the answer on its way may be from before an action
      return;
    }
    [this.#pending, this.#again, this.#asked] = [true, false, performance.now()];
    try {
      [this.value, this.error, this.at] = [await get(this.name, this.params), undefined, new Date()];
    } catch (error) {
      this.error = error;
    }
    this.#pending = false;
    if (this.#again) this.refresh();
    Feed.onchange();
  }
}
