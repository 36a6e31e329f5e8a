// What the store holds: its grain types, and the states of one type.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { bytes, visible } from '../format.js';
import { href } from '../route.js';
import { card, empty, grainLink, heading, loaded } from '../widgets/basics.js';
import { colouredJSON } from '../widgets/stored.js';
import { paged, table } from '../widgets/table.js';

export default {
  title: 'Stored',
  feeds: ({ type, cursor }) => type ? { states: new Feed('states', { type, cursor }, Infinity) } : { types: new Feed('types', {}, Infinity) },
  render({ types, states, refresh }, params) {
    const again = h('button.small', { onclick: refresh }, 'Refresh');
    return params.type
      ? [heading([h('a', { href: href('stored') }, 'Stored grains'), ` / ${visible(params.type)}`]), card('States', again, loaded(states, page => stateTable(page, params)))]
      : [heading('Stored grains'), card('Types', again, loaded(types, typeTable))];
  },
};

function typeTable(types) {
  return types.length === 0 ? empty('Nothing is stored', 'No grain of this cluster has written a state or set a reminder.') : table(types, t => t.name, [
    ['Type', t => h('a.key', { href: href('stored', { type: t.name }) }, t.name), 'wrap'],
    ['States', t => (t.states?.join(', ') || '–') + (t.sampled ? ' (sampled)' : ''), 'wrap'],
    ['Indexes', t => t.indexes?.length ? h('div.row', t.indexes.map(i => h('a', { href: href('indexes', { type: t.name, index: i.name }) }, i.name))) : '–', 'wrap'],
    ['Reminders', t => t.hasReminders ? h('a', { href: href('reminders', { type: t.name }) }, 'List') : '–'],
  ]);
}

function stateTable(page, params) {
  return paged(page, 'stored', params, rows => table(rows, s => `${s.key} ${s.state}`, [
    ['Grain', s => grainLink({ type: params.type, key: s.key }), 'wrap'],
    ['State', s => s.state],
    ['Value', preview, 'wrap'],
    ['Size', s => bytes(s.bytes), 'number'],
  ]), empty('No stored states', `No grain of type ${params.type} has written one.`));
}

function preview(s) {
  if (s.error) return h('span.bad', visible(s.error));
  return s.omitted ? h('span.muted', 'Large: open the grain') : h('code', colouredJSON(s.json), s.cut && '…');
}
