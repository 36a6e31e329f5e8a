// The cluster's members, and the ring that they share.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { bytes, count, duration, latency, rate, visible } from '../format.js';
import { badge, card, empty, heading, loaded } from '../widgets/basics.js';
import { ring } from '../widgets/ring.js';
import { healthOf, siloLink, silosOf } from '../widgets/silo.js';
import { table } from '../widgets/table.js';
import { drainButton } from './actions.js';

export default {
  title: 'Silos',
  feeds: () => ({ activity: new Feed('activity') }),
  render: ({ status, activity, refresh }) => [
    heading('Silos'),
    siloTable(status, activity, silo => drainButton(status, silo, refresh, 'small')),
    silosOf(status).some(silo => silo.share > 0) && card('Ring', 'who keeps which part of the directory of grains', ring(status, silosOf(status))),
  ],
};

export function siloTable(status, activity, action) {
  const rates = silo => activity.value?.silos.find(s => s.silo === silo.id);
  const figure = (title, show) => [title, silo => (!silo.error && show(silo)) || '–', 'number'];
  return card('Members', status.value && `view ${status.value.view}`, loaded(status, ({ silos }) => silos.length === 0
    ? empty('No silos', 'Start one with this store and cluster name.')
    : table(silos, silo => silo.id, [
      ['Silo', silo => siloLink(status, silo.id)],
      ['Health', health, 'wrap'],
      figure('Active grains', silo => count(silo.activations)),
      figure('Calls in line', silo => count(silo.waitingCalls)),
      figure('Calls/s', silo => rates(silo) && rate(rates(silo).callsPerSecond)),
      figure('p99', silo => rates(silo) && latency(rates(silo).p99Seconds)),
      figure('Heap', silo => bytes(silo.heapBytes)),
      figure('Up for', silo => duration(silo.uptimeSeconds)),
      action && ['', action, 'number'],
    ])));
}

function health(silo) {
  const { tone, text, why } = healthOf(silo);
  return [badge(tone, text), why && h('div.muted', visible(why))];
}
