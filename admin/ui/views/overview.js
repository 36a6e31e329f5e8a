// The first screen: which grain is slow, and where does it live?

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { plural } from '../format.js';
import { href } from '../route.js';
import { card, loaded } from '../widgets/basics.js';
import { charts, hottest, hotTable, methods } from '../widgets/calls.js';
import { deadlockTable, slowTable } from '../widgets/requests.js';
import { unanswered } from '../widgets/silo.js';
import { siloTable } from './silos.js';

const most = 5;
const slowMean = 0.25; // seconds
const slowest = all => all.toSorted((a, b) => b.p99Seconds - a.p99Seconds).slice(0, most);

export default {
  title: 'Overview',
  feeds: () => ({ stuck: new Feed('stuck', { olderThan: '1s' }), activity: new Feed('activity') }),
  render: ({ status, stuck, activity }) => status.value?.silos.length === 0 ? siloTable(status, activity) : [
    unanswered(status, stuck.value),
    slowNow(status, stuck, activity),
    charts(activity),
    h('div.grid.halves', hottest(status, activity, most), methods('Slowest methods', 'last 10 seconds', activity, slowest, true)),
    stuck.value?.deadlocks.length > 0 && card('Recent deadlocks', h('a', { href: href('slow') }, 'All'), deadlockTable(status, stuck.value.deadlocks.slice(0, 3))),
    siloTable(status, activity),
  ],
};

// A grain is slow if one request stays open, or if its callers wait long behind many short ones.
function slowNow(status, stuck, activity) {
  const total = stuck.value?.total;
  const lagging = activity.value?.hottest.filter(grain => grain.meanSeconds >= slowMean).slice(0, most) ?? [];
  const isSlow = total > 0 || lagging.length > 0;
  return h('section.card', { key: 'slow', class: isSlow && 'alarm', 'aria-label': 'Slow grains' },
    h('header', h('h2', 'Slow grains'), h('a.muted', { href: href('slow') }, total ? `${plural(total, 'request')} open for over a second: see stacks` : 'Look closer')),
    loaded(stuck, ({ requests, unanswered }) => {
      if (isSlow) return total > 0 && slowTable(status, requests.slice(0, most));
      return unanswered.length ? h('p.body.muted', 'None on the silos that answer.') : h('p.body.good', 'No request has been open for over a second.');
    }),
    lagging.length > 0 && h('div', hotTable(status, lagging)));
}
