// Active grains, and the way to any grain by its key.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { count, duration } from '../format.js';
import { go } from '../route.js';
import { card, empty, grainLink, heading, loaded } from '../widgets/basics.js';
import { choice, field, form, options } from '../widgets/form.js';
import { hostedTypes, siloLink, silosOf, unanswered } from '../widgets/silo.js';
import { paged, table } from '../widgets/table.js';

export default {
  title: 'Grains',
  feeds: ({ type, silo, cursor }) => ({ grains: new Feed('grains', { type, silo, cursor }, Infinity) }), // a listing scans every silo
  render({ status, grains, refresh }, params) {
    const filter = name => ({ value: params[name], onchange: event => go('grains', { ...params, cursor: null, [name]: event.target.value || null }) });
    return [
      heading('Grains',
        choice('Type', filter('type'), options('All types', [params.type, ...hostedTypes(status)])),
        choice('Silo', filter('silo'), [['', 'All silos'], ...silosOf(status).map(silo => [silo.id, silo.address])])),
      card('Open a grain', 'Quote a key to write any bytes, as in Go: "a\\x00b"', h('div.body', form(values => go('grain', values), 'Open',
        field('Type', { name: 'type', value: params.type, required: true, list: 'types' }),
        h('datalist', { id: 'types' }, [...new Set(hostedTypes(status))].map(value => h('option', { value }))),
        field('Key', { name: 'key' })))),
      unanswered(status, grains.value),
      card('Active grains', h('button.small', { onclick: refresh }, 'Refresh'), loaded(grains, page => paged(page, 'grains', params,
        rows => table(rows, g => `${g.type}/${g.key} ${g.silo}`, [
          ['Grain', grainLink, 'wrap'],
          ['Silo', g => siloLink(status, g.silo)],
          ['Phase', g => g.activations > 1 ? `${g.phase}, ${count(g.activations)} workers` : g.phase],
          ['Open requests', g => count(g.open), 'number'],
          ['Calls in line', g => count(g.queue), 'number'],
          ['Idle for', g => g.idleSeconds ? duration(g.idleSeconds) : 'in use', 'number'],
        ]), empty('No active grains', 'A grain is activated by its first call.')))),
    ];
  },
};
