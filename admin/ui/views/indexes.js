// Finds grains by an index.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { visible } from '../format.js';
import { go, href } from '../route.js';
import { badge, card, empty, grainLink, heading, loaded } from '../widgets/basics.js';
import { field, form } from '../widgets/form.js';
import { paged, table } from '../widgets/table.js';

const hints = { string: 'text, or "" for the empty string', time: '2030-01-31, or RFC 3339', bool: 'true or false' };

export default {
  title: 'Indexes',
  feeds: params => ({ types: new Feed('types', {}, Infinity), matches: params.index && new Feed('query', params, Infinity) }),
  render({ types, matches }, params) {
    const all = (types.value ?? []).flatMap(t => (t.indexes ?? []).map(index => ({ ...index, type: t.name })));
    if (!params.index) return [heading('Indexes'), card('Choose an index', null, loaded(types, () => indexTable(all)))];

    const { type, index } = params;
    const kind = all.find(i => i.type === type && i.name === index)?.kind;
    const bound = (label, name) => field(label, { name, value: params[name], placeholder: hints[kind] ?? kind });
    const submit = values => {
      go('indexes', { type, index, ...Object.fromEntries(Object.entries(values).filter(([, value]) => value)) });
      matches.refresh(); // the address may be the same
    };
    return [
      heading([h('a', { href: href('indexes') }, 'Indexes'), ` / ${type}.${index}`]),
      card('Query', 'Give one value, or a range. An empty bound is open.',
        h('div.body', form(submit, 'Find', bound('Equal to', 'equal'), bound('From', 'from'), bound('Before', 'before')))),
      card('Matches', null, loaded(matches, page => paged(page, 'indexes', params, rows => table(rows, m => `${m.key} ${m.value}`, [
        ['Grain', m => grainLink({ type, key: m.key }), 'wrap'],
        ['Value', m => h('span.key', visible(m.value)), 'wrap'],
      ]), empty('No grain matches')))),
    ];
  },
};

function indexTable(all) {
  return all.length === 0 ? empty('No indexes', 'Declare one with granary.NewIndex, and host it with its grain type.') : table(all, i => `${i.type}.${i.name}`, [
    ['Index', i => h('a.key', { href: href('indexes', { type: i.type, index: i.name }) }, h('span.muted', `${i.type}.`), i.name), 'wrap'],
    ['On state', i => i.state],
    ['Values', i => [i.kind, i.unique && ', unique', i.multi && ', several a grain']],
    ['State', i => i.complete ? badge('good', 'Complete') : [badge('warn', 'Filling'), ' ', visible(i.obstacle ?? '')], 'wrap'],
  ]);
}
