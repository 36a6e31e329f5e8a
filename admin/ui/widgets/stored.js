// Stored states and reminders. A state arrives as JSON text and is never parsed
// here, since JavaScript would round its 64-bit integers.

import { h } from '../dom.js';
import { count, moment, visible } from '../format.js';
import { badge, grainLink } from './basics.js';
import { table } from './table.js';

const jsonToken = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;
const longestColoured = 50_000;

export function colouredJSON(text) {
  if (text.length > longestColoured) return visible(text);
  const kind = token => token.endsWith(':') ? 'name' : token.startsWith('"') ? 'string' : 'literal';
  return visible(text).split(jsonToken).map((part, i) => i % 2 ? h(`span.json-${kind(part)}`, part) : part);
}

export function reminderTable(reminders, withGrain) {
  return table(reminders, r => `${r.type}/${r.key} ${r.name}`, [
    withGrain && ['Grain', grainLink, 'wrap'],
    ['Name', r => h('span.key', r.name), 'wrap'],
    ['Schedule', r => r.schedule],
    ['Next due', r => r.due ? moment(r.due) : '–'],
    ['State', reminderState, 'wrap'],
  ]);
}

function reminderState({ failures, lastError, retryAt }) {
  if (!failures && !lastError) return badge('good', 'Set');
  return [badge('bad', failures ? `Failed ${count(failures)}×` : 'Unreadable'), ' ', visible(lastError ?? ''), retryAt && h('div.muted', `Next try: ${moment(retryAt)}`)];
}
