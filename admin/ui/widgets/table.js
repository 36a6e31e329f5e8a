// Tables, and the links between the pages of a listing.

import { h } from '../dom.js';
import { href } from '../route.js';
import { empty } from './basics.js';

// table takes columns of [title, cell(row), class], and a function that identifies a row.
export function table(rows, identify, columns) {
  const shown = columns.filter(Boolean);
  return h('div.scroll', h('table',
    h('thead', h('tr', shown.map(([title, , kind]) => h('th', { scope: 'col', class: kind }, title)))),
    h('tbody', rows.map(row => h('tr', { key: identify(row) }, shown.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': title }, cell(row))))))));
}

// paged shows a page of the view called name, or ifEmpty if the listing has nothing.
// cursor names the parameter that holds the place.
export function paged(page, name, params, show, ifEmpty, cursor = 'cursor') {
  const isOnly = !page.next && !params[cursor];
  if (isOnly) return page.content.length ? show(page.content) : ifEmpty;
  return [
    page.content.length ? show(page.content) : empty('Nothing on this page'),
    h('div.row.pager',
      params[cursor] && h('a.button', { href: href(name, { ...params, [cursor]: null }) }, 'First page'),
      page.next && h('a.button', { href: href(name, { ...params, [cursor]: page.next }), rel: 'next' }, 'Next page')),
  ];
}
