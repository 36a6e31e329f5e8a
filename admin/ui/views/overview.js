// The first screen: which grain is slow, and where does it live?

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { plural } from '../format.js';
import { href } from '../route.js';
import { card, loaded } from '../widgets/basics.js';
import { charts, hottest, methods } from '../widgets/calls.js';
import { deadlockTable, slowTable } from '../widgets/requests.js';
import { silosOf, unanswered } from '../widgets/silo.js';
import { siloTable } from './silos.js';

const most = 5;
const slowest = all => all.toSorted((a, b) => b.p99Seconds - a.p99Seconds).slice(0, most);

export default {
  title: 'Overview',
  feeds: () => ({ stuck: new Feed('stuck', { olderThan: '1s' }), activity: new Feed('activity') }),
  render: ({ status, stuck, activity }) => [
    unanswered(status, stuck.value),
    slowNow(status, stuck),
    charts(activity),
    h('div.grid.halves', hottest(status, activity, most), methods('Slowest methods', 'last 10 seconds', activity, slowest, true)),
    stuck.value?.deadlocks.length > 0 && card('Recent deadlocks', h('a', { href: href('slow') }, 'All'), deadlockTable(status, stuck.value.deadlocks.slice(0, 3))),
    siloTable(status, activity),
  ],
};

function slowNow(status, stuck) {
  const total = stuck.value?.total;
  const isWhole = stuck.value?.unanswered.length === 0 && silosOf(status).length > 0;
  return h('section.card', { key: 'slow', class: total && 'alarm', 'aria-label': 'Slow grains' },
    h('header', h('h2', 'Slow grains'), h('a.muted', { href: href('slow') }, total ? `${plural(total, 'request')} open for over a second: see stacks` : 'Look closer')),
    loaded(stuck, ({ requests }) => total ? slowTable(status, requests.slice(0, most)) : h('p.body', { class: isWhole ? 'good' : 'muted' },
      isWhole ? 'None. No request has been open for over a second.' : 'None on the silos that answer.')));
}
