// The directory's ring, with each silo's arcs in its colour.

import { h } from '../dom.js';
import { count, percent } from '../format.js';
import { meter } from './basics.js';
import { siloColour, siloLink } from './silo.js';
import { table } from './table.js';

const radius = 42;
const pointAt = turn => `${50 + radius * Math.sin(2 * Math.PI * turn)} ${50 - radius * Math.cos(2 * Math.PI * turn)}`;

// An arc is drawn in two halves, since one piece cannot close a whole circle.
function arc({ from, to }) {
  const lineTo = turn => `A${radius} ${radius} 0 0 1 ${pointAt(turn)}`;
  return `M${pointAt(from)}${lineTo((from + to) / 2)}${lineTo(to)}`;
}

export function ring(status, silos) {
  const ranges = silo => silo.ranges ?? [];
  const owners = silos.filter(silo => silo.share > 0).length;
  return h('div.ring',
    h('svg', { viewBox: '0 0 100 100', role: 'img', 'aria-label': 'The ring, coloured by silo' },
      silos.map(silo => h('g', { key: silo.id, class: siloColour(status, silo.id) },
        h('title', `${silo.address}: ${percent(silo.share)}`),
        h('path', { d: ranges(silo).map(arc).join('') }))),
      h('text', { x: 50, y: 52 }, count(owners)),
      h('text', { x: 50, y: 61 }, owners === 1 ? 'silo' : 'silos')),
    table(silos, silo => silo.id, [
      ['Silo', silo => siloLink(status, silo.id)],
      ['Ranges', silo => count(ranges(silo).length), 'number'],
      ['Share', silo => [percent(silo.share), meter(silo.share)], 'number'],
    ]));
}
