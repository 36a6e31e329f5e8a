// Open requests, their stacks, and deadlocks.

import { h } from '../dom.js';
import { clock, count, duration, moment, visible } from '../format.js';
import { badge, grainLink } from './basics.js';
import { siloLink } from './silo.js';
import { table } from './table.js';

const slack = 3; // seconds that an answer may take, as when a silo is silent

export function requestState({ overdue, running }) {
  const doing = running ? 'Running' : 'Waiting';
  return overdue ? badge('bad', `${doing}, past its deadline`) : badge('warn', doing);
}

export const identifyRequest = r => `${r.type}/${r.key} ${r.silo} ${r.method}`;

export function slowTable(status, requests) {
  return table(requests, identifyRequest, [
    ['Grain', grainLink, 'wrap'],
    ['Silo', r => siloLink(status, r.silo)],
    ['Method', r => h('span.mono', r.method)],
    ['State', requestState],
    ['Calls in line', r => count(r.queue), 'number'],
    ['Open for', r => h('strong', duration(r.ageSeconds)), 'number'],
  ]);
}

// Taking stacks pauses a silo, so they come from a feed that is asked once, and are
// matched here with the requests that are open in the live one. stackFinder gives each out once,
// and none to a request that began after they were taken.
export function stackFinder(feed, live, requestsOf) {
  const taken = Map.groupBy(feed.value ? requestsOf(feed.value) : [], identifyRequest);
  return (request, open) => {
    const then = taken.get(identifyRequest(request))?.shift();
    return then?.stack && request.ageSeconds >= (live.at - feed.at) / 1000 - slack &&
      h('details', { open }, h('summary', `Stack at ${clock(feed.at)}`), h('pre', { tabindex: 0 }, visible(then.stack)));
  };
}

export function deadlockTable(status, deadlocks) {
  return table(deadlocks, d => `${d.at} ${d.silo}`, [
    ['Cycle', d => h('span.key', visible(d.cycle)), 'wrap'],
    ['Broken on', d => siloLink(status, d.silo)],
    ['When', d => moment(d.at), 'number'],
  ]);
}
