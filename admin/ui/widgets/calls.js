// The charts and tables of the "activity" feed.

import { h } from '../dom.js';
import { duration, latency, percent, rate } from '../format.js';
import { href } from '../route.js';
import { card, empty, grainLink, loaded, meter } from './basics.js';
import { chart } from './chart.js';
import { siloLink } from './silo.js';
import { table } from './table.js';

export function charts(activity) {
  const one = (title, unit, least, format, pick) => card(title, null, loaded(activity, ({ history, selected, intervalSeconds }) => {
    if (history.series.length === 0) return h('div.empty.no-chart', intervalSeconds ? 'No calls so far' : 'No figures yet');
    return chart({
      label: `${title} over time`, unit, least, format,
      figure: intervalSeconds && pick(selected) != null ? format(pick(selected)) : '–',
      times: history.times,
      series: history.series.map(({ name, points }) => ({ name, values: points.map(pick) })),
    });
  }));
  return h('div.grid',
    one('Calls', 'a second', 1, rate, rates => rates.callsPerSecond),
    one('Latency', '99th percentile', 1e-6, duration, rates => rates.p99Seconds || null),
    one('Errors', 'a second', 1, rate, rates => rates.errorsPerSecond));
}

const quiet = ({ intervalSeconds }) => intervalSeconds ? empty('No calls', 'None has ended in the last few seconds.') : empty('No figures yet', 'They take two readings from a silo.');

export function hottest(status, activity, most, type) {
  return card('Hottest grains', 'estimated', loaded(activity, value => {
    const rows = value.hottest.filter(grain => !type || grain.type === type).slice(0, most);
    return rows.length === 0 ? quiet(value) : hotTable(status, rows);
  }));
}

export function hotTable(status, grains) {
  return table(grains, g => `${g.type}/${g.key} ${g.silo}`, [
    ['Grain', grainLink, 'wrap'],
    ['Silo', g => siloLink(status, g.silo)],
    ['Mean latency', g => latency(g.meanSeconds), 'number'],
    ['Calls/s', g => [rate(g.callsPerSecond), meter(g.callsPerSecond / grains[0].callsPerSecond)], 'number'],
  ]);
}

// methods lists those that choose returns from all that were called.
export function methods(title, aside, activity, choose, isBrief) {
  return card(title, aside, loaded(activity, value => {
    const rows = choose(value.methods.filter(m => m.calls > 0));
    return rows.length === 0 ? quiet(value) : table(rows, m => `${m.type}.${m.method}`, [
      ['Method', m => h('a.key', { href: href('calls', { type: m.type, method: m.method }) }, h('span.muted', `${m.type}.`), m.method), 'wrap'],
      ['Calls/s', m => rate(m.callsPerSecond), 'number'],
      ['Failed', m => h('span', { class: m.errors ? 'bad' : 'muted' }, percent(m.errors / m.calls)), 'number'],
      ['p50', m => latency(m.p50Seconds), 'number'],
      !isBrief && ['p90', m => latency(m.p90Seconds), 'number'],
      ['p99', m => latency(m.p99Seconds), 'number'],
    ]);
  }));
}
