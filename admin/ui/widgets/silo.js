// How a silo is named, coloured and judged, the same in every view.

import { h } from '../dom.js';
import { href } from '../route.js';
import { notice } from './basics.js';
import { seriesClass } from './chart.js';

export const silosOf = status => status.value?.silos ?? [];
export const hostedTypes = status => silosOf(status).flatMap(silo => silo.types ?? []);
export const siloName = (status, id) => silosOf(status).find(silo => silo.id === id)?.address ?? id;

export function siloColour(status, id) {
  const index = silosOf(status).findIndex(silo => silo.id === id);
  return index < 0 ? 'muted' : seriesClass(index);
}

export function siloLink(status, id) {
  return h('span.silo', h('span.dot', { class: siloColour(status, id) }), h('a.mono', { href: href('silo', { id }), title: id }, siloName(status, id)));
}

export function healthOf(silo) {
  if (silo.error) return { tone: 'bad', text: 'No answer', why: silo.error };
  if (silo.draining) return { tone: 'warn', text: 'Draining' };
  if (silo.ready) return { tone: 'good', text: 'Ready' };
  return { tone: 'bad', text: 'Not ready', why: silo.checks?.filter(check => !check.ok).map(check => check.reason).join('; ') };
}

// unanswered warns that a result lacks the part of some silos.
export function unanswered(status, result) {
  const silent = result?.unanswered ?? [];
  return silent.length > 0 && notice('warn', `No answer from ${silent.map(({ silo }) => siloName(status, silo)).join(', ')}`,
    `What runs there is missing from this page: ${silent[0].error}`);
}
