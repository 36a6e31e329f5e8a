// A line chart over time. Its text is HTML around a stretched SVG, so it fits any width.

import { h } from '../dom.js';
import { clock } from '../format.js';

const width = 600, height = 100;
const colours = 6;
const longestStep = 15_000; // beyond which nobody was looking, and the line breaks

export const seriesClass = index => `series-${index % colours}`;

// chart takes at least one time, in milliseconds, and series of {name, values}, where a value may be null.
export function chart({ label, figure, unit, times, series, format, least }) {
  const end = times.at(-1);
  const span = [30, 60, 120, 300].map(s => s * 1000).find(span => span >= end - times[0]) ?? 300_000;
  const top = roundUp(Math.max(least, ...series.flatMap(s => s.values)));
  const x = i => +(width * (1 - (end - times[i]) / span)).toFixed(1);
  const y = value => +(height * (1 - value / top)).toFixed(1);
  const stretches = values => unbroken(times, values).map(run => run.map(i => [x(i), y(values[i])]));
  const tip = i => [clock(times[i]), ...series.map(s => `${s.name}: ${s.values[i] == null ? '–' : format(s.values[i])}`)].join('\n');

  return h('figure.chart',
    h('div.figure', figure, h('small', unit)),
    h('div.plot',
      h('div.y', [top, top / 2, 0].map(value => h('span', format(value)))),
      h('svg', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
        h('path.rule', { d: [0, height / 2, height].map(at => `M0 ${at}H${width}`).join('') }),
        series.map((s, i) => h('g', { key: s.name, class: seriesClass(i) },
          h('path.area', { d: stretches(s.values).map(run => `M${run[0][0]} ${height}L${run.join(' ')}V${height}Z`).join('') }),
          h('path.line', { d: stretches(s.values).map(run => `M${run[0]}L${run.join(' ')}`).join('') }),
          s.values.at(-1) != null && h('path.line.latest', { d: `M${width} ${y(s.values.at(-1))}h0` }))).reverse(),
        times.map((time, i) => i > 0 && h('rect', { key: time, x: (x(i - 1) + x(i)) / 2, width: x(i) - x(i - 1), height }, h('title', tip(i))))),
      h('div.x', h('span', clock(end - span)), h('span', clock(end)))),
    h('ul.legend', series.map((s, i) => h('li', h('span.dot', { class: seriesClass(i) }), s.name))));
}

// unbroken returns the runs of indexes that a line may join.
function unbroken(times, values) {
  const runs = [];
  values.forEach((value, i) => {
    if (value == null) return;
    if (values[i - 1] == null || times[i] - times[i - 1] > longestStep) runs.push([]);
    runs.at(-1).push(i);
  });
  return runs;
}

// roundUp returns a top for the axis whose half is a round number too.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find(step => step * power >= value * 0.999);
}
