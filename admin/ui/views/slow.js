// Requests that have been open for long, with their stacks, and recent deadlocks.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { count, duration, plural } from '../format.js';
import { go } from '../route.js';
import { card, empty, grainLink, heading, loaded } from '../widgets/basics.js';
import { choice } from '../widgets/form.js';
import { deadlockTable, identifyRequest, requestState, stackFinder } from '../widgets/requests.js';
import { siloLink, unanswered } from '../widgets/silo.js';

const ages = [['250ms', '250 ms'], ['1s', '1 second'], ['5s', '5 seconds'], ['30s', '30 seconds']];

export default {
  title: 'Slow',
  feeds({ olderThan = '1s' }) {
    const stuck = new Feed('stuck', { olderThan });
    return { stuck, stacks: new Feed('stuck', { olderThan, stacks: true }, Infinity, () => stuck.value?.total > 0) };
  },
  render: ({ status, stuck, stacks }, { olderThan = '1s' }) => [
    heading('Slow and stuck grains', choice('Open for over', { value: olderThan, onchange: event => go('slow', { olderThan: event.target.value }) }, ages)),
    unanswered(status, stuck.value),
    card('Open requests', stuck.value?.total > 0 && [
      stuck.value.total > stuck.value.requests.length && `the oldest ${count(stuck.value.requests.length)} of ${count(stuck.value.total)}`,
      h('button.small', { onclick: () => stacks.refresh() }, 'Take stacks'),
    ], loaded(stuck, ({ requests }) => requests.length ? entries(status, stuck, stacks) : empty('Nothing is slow', 'No request has been open for that long.'))),
    card('Recent deadlocks', 'each was broken by failing one call',
      loaded(stuck, ({ deadlocks }) => deadlocks.length ? deadlockTable(status, deadlocks) : empty('No deadlocks', 'The running silos have found none.'))),
  ],
};

function entries(status, stuck, stacks) {
  const { requests } = stuck.value;
  const stackOf = stackFinder(stacks, stuck, value => value.requests);
  return requests.map(r => h('div.entry', { key: identifyRequest(r) },
    h('div.heading',
      h('div.row', h('strong', grainLink(r)), h('span.muted', 'in'), h('span.mono', r.method), h('span.muted', 'on'), siloLink(status, r.silo)),
      h('div.row', requestState(r), h('span.muted', `${plural(r.queue, 'call')} in line`), h('strong', duration(r.ageSeconds)))),
    stackOf(r, r === requests[0])));
}
