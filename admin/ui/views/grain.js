// One grain: where it lives, what it is doing, and what the store holds of it.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { bytes, count, duration } from '../format.js';
import { card, empty, facts, heading, loaded, notice } from '../widgets/basics.js';
import { requestState, stackFinder } from '../widgets/requests.js';
import { siloLink, unanswered } from '../widgets/silo.js';
import { colouredJSON, reminderTable } from '../widgets/stored.js';
import { paged } from '../widgets/table.js';
import { deactivateButton, migrateButton } from './actions.js';

export default {
  title: 'Grain',
  under: 'grains',
  feeds({ type, key = '', cursor, statesCursor }) {
    const place = new Feed('grain', { type, key });
    const isSlow = () => place.value?.hosts.flatMap(requestsOn).some(request => request.ageSeconds >= 1);
    return {
      place,
      stacks: new Feed('grain', { type, key, stacks: true }, Infinity, isSlow),
      states: new Feed('grain/states', { type, key, cursor: statesCursor }, 5000),
      reminders: new Feed('reminders', { type, key, cursor }, 5000),
    };
  },
  render({ status, place, stacks, states, reminders, refresh }, params) {
    const { type, key, hosts = [] } = place.value ?? params;
    const title = h('span.key', h('span.muted', `${type ?? ''}/`), key);
    if (place.error?.kind === 'input') return [heading(title), loaded(place)];
    return [
      heading(title, hosts.length > 0 && [hosts.length === 1 && migrateButton(status, hosts[0], refresh), deactivateButton(status, hosts[0], refresh)]),
      unanswered(status, place.value),
      card('Activation', hosts.some(host => host.open) && h('button.small', { onclick: () => stacks.refresh() }, 'Take stacks'),
        loaded(place, () => activation(status, place, stacks))),
      card('Stored state', 'as last written', loaded(states, page =>
        paged(page, 'grain', params, all => all.map(state), empty('Nothing is stored', 'This grain has written no state.'), 'statesCursor'))),
      card('Reminders', null, loaded(reminders, page => paged(page, 'grain', params, reminderTable, empty('No reminders')))),
    ];
  },
};

const requestsOn = host => (host.requests ?? []).map(request => ({ ...host, ...request }));

function activation(status, place, stacks) {
  const { hosts, unanswered } = place.value;
  if (hosts.length === 0) return unanswered.length ? empty('Not active on the silos that answer') : empty('Not active', 'Its next call activates it. Looking does not.');
  const stackOf = stackFinder(stacks, place, value => value.hosts.flatMap(requestsOn));
  return hosts.map(host => h('div', { key: host.silo },
    h('div.body', facts([
      ['Lives on', siloLink(status, host.silo)],
      ['Phase', host.phase],
      host.activations > 1 && ['Workers', count(host.activations)],
      ['Open requests', count(host.open)],
      ['Calls in line', count(host.queue)],
      ['Idle for', host.idleSeconds ? duration(host.idleSeconds) : 'in use'],
    ])),
    requestsOn(host).map((r, i) => h('div.entry',
      h('div.heading', h('span.mono', r.method), h('div.row', requestState(r), h('strong', duration(r.ageSeconds)))),
      stackOf(r, i === 0)))));
}

function state(s) {
  return h('div.entry', { key: s.state },
    h('div.heading', h('h3.key', s.state), h('span.muted', bytes(s.bytes))),
    s.error ? notice('bad', 'This record cannot be read', s.error) : h('pre', { tabindex: 0 }, colouredJSON(s.json)),
    s.cut && h('p.muted', 'Only the start is shown. “granary state get” prints it all.'));
}
