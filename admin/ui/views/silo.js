// One silo: its health, what it hosts, and drain.

import { h } from '../dom.js';
import { bytes, count, duration, percent, visible } from '../format.js';
import { href } from '../route.js';
import { badge, card, empty, facts, heading, loaded, notice } from '../widgets/basics.js';
import { healthOf } from '../widgets/silo.js';
import { table } from '../widgets/table.js';
import { drainButton } from './actions.js';

export default {
  title: 'Silo',
  under: 'silos',
  render: ({ status, refresh }, { id }) => loaded(status, ({ silos }) => {
    const silo = silos.find(silo => silo.id === id);
    if (!silo) return empty('That silo is not a member', 'It has left or been evicted. A silo that restarts has a new identity.');
    const { tone, text } = healthOf(silo);
    return [
      heading(h('span.mono', silo.id), badge(tone, text), drainButton(status, silo, refresh)),
      silo.error ? notice('bad', 'It does not answer', silo.error) : [figures(silo), h('div.grid.halves', types(silo), checks(silo))],
    ];
  }),
};

function figures(silo) {
  return card('Now', null, h('div.body', facts([
    ['Active grains', count(silo.activations)],
    ['Calls in line', count(silo.waitingCalls)],
    ['Deadlocks broken', count(silo.deadlocks)],
    ['Heap', bytes(silo.heapBytes)],
    silo.memoryUsed > 0 && ['Of its memory limit', percent(silo.memoryUsed)],
    ['Goroutines', count(silo.goroutines)],
    ['Share of the ring', percent(silo.share)],
    ['Up for', duration(silo.uptimeSeconds)],
    ...Object.entries(silo.labels ?? {}).map(([name, value]) => [`Label ${visible(name)}`, h('span.key', visible(value))]),
  ])));
}

function types(silo) {
  return card('Grain types', null, silo.types?.length ? table(silo.types, type => type, [
    ['Type', type => h('a.key', { href: href('grains', { type, silo: silo.id }) }, type), 'wrap'],
    ['Active', type => count(new Map(Object.entries(silo.activationsByType ?? {})).get(type) ?? 0), 'number'],
  ]) : empty('It hosts no grains', 'It only makes calls.'));
}

function checks(silo) {
  return card('Health checks', null, table(silo.checks ?? [], check => check.name, [
    ['Check', check => check.name],
    ['Result', check => check.ok ? badge('good', 'Passes') : [badge('bad', 'Fails'), ' ', check.reason], 'wrap'],
  ]));
}
