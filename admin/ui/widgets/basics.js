// The small parts that every view is made of.

import { h } from '../dom.js';
import { visible } from '../format.js';
import { href } from '../route.js';

export const heading = (title, ...controls) => h('div.heading', h('h1', title), h('div.row', controls));
export const badge = (tone, text) => h('span.badge', { class: tone }, text);
export const empty = (title, ...text) => h('div.empty', h('strong', title), text);
export const grainLink = ({ type, key }) => h('a.key', { href: href('grain', { type, key }) }, h('span.muted', `${type}/`), key);

export function card(title, aside, ...content) {
  return h('section.card', { key: title, 'aria-label': title }, h('header', h('h2', title), h('span.muted', aside)), content);
}

export function notice(tone, title, ...text) {
  return h('div.notice', { class: tone, role: tone === 'bad' ? 'alert' : 'status' }, h('strong', title), h('p', text.filter(Boolean).map(visible)));
}

// facts shows pairs of a name and a value.
export const facts = pairs => h('dl.facts', pairs.filter(Boolean).map(([name, value]) => h('div', h('dt', name), h('dd', value))));

// loaded shows a feed's value, or why it has none.
export function loaded(feed, show) {
  const { value, error } = feed;
  if (error?.kind === 'gone') return value ? show(value) : empty('Not loaded', 'The server does not answer.');
  if (error?.kind === 'input') return notice('warn', 'That cannot be shown', error.message);
  if (error) return notice('bad', 'The cluster or its store did not answer', error.message);
  return value ? show(value) : h('div.empty.loading', { role: 'status' }, 'Loading…');
}

// meter is a bar that is filled to a share between 0 and 1.
export const meter = share => h('svg.meter', { 'aria-hidden': 'true' }, h('rect', { width: `${(share * 100 || 0).toFixed(1)}%`, height: '100%', rx: 3 }));
