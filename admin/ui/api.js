// Requests to the dashboard's server.

import { query } from './route.js';
import { token } from './token.js';

const patience = { GET: 15_000, POST: 55_000 }; // longer than the server waits for the cluster

// A Problem's kind is the server's ("token", "forbidden", "input", "cluster"), or "gone".
export class Problem extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export const get = (name, params, signal) => request('GET', name, params, {}, [signal]);
export const act = (name, params) => request('POST', name, params, { 'Granary-Action': name }, []);

async function request(method, name, params, headers, signals) {
  // A header cannot carry other characters, and no token has any.
  if (token()) headers.Authorization = `Bearer ${token().replace(/[^!-~]/g, ' ?')}`;
  let response, body;
  try {
    const signal = AbortSignal.any([...signals, AbortSignal.timeout(patience[method])]);
    response = await fetch(`api/${name}${query(params)}`, { method, headers, signal });
    body = await response.json();
  } catch {
    throw new Problem('gone', response ? `Something else answered in its place, with status ${response.status}.` : 'It has stopped, or the network is down.');
  }
  if (!response.ok) throw new Problem(body?.kind ?? 'gone', body?.message ?? `Status ${response.status}.`);
  return body;
}
