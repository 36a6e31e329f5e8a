// The directory's ring, with each silo's arcs in its colour.

import { h } from '../dom.js';
import { count, percent } from '../format.js';
import { meter } from './basics.js';
import { siloColour, siloLink } from './silo.js';
import { table } from './table.js';

export function ring(status, silos) {
  const ranges = silo => silo.ranges ?? [];
  const owners = silos.filter(silo => silo.share > 0).length;
  return h('div.ring',
    h('svg', { viewBox: '0 0 100 100', role: 'img', 'aria-label': 'The ring, coloured by silo' },
      silos.map(silo => h('g', { key: silo.id, class: siloColour(status, silo.id), transform: 'rotate(-90 50 50)' },
        h('title', `${silo.address}: ${percent(silo.share)}`),
        ranges(silo).map(({ from, to }) => {
          const length = to > from ? to - from : to - from + 1;
          return h('circle', { cx: 50, cy: 50, r: 42, pathLength: 1, 'stroke-dasharray': `${length} ${1 - length}`, 'stroke-dashoffset': -from });
        }))),
      h('text', { x: 50, y: 52 }, count(owners)),
      h('text', { x: 50, y: 61 }, owners === 1 ? 'silo' : 'silos')),
    table(silos, silo => silo.id, [
      ['Silo', silo => siloLink(status, silo.id)],
      ['Ranges', silo => count(ranges(silo).length), 'number'],
      ['Share', silo => [percent(silo.share), meter(silo.share)], 'number'],
    ]));
}
