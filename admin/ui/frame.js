// What surrounds every view: the navigation, and news of the connection itself.

import { h } from './dom.js';
import { clock, plural } from './format.js';
import { href } from './route.js';
import { setToken, token } from './token.js';
import { badge, card, notice } from './widgets/basics.js';
import { field, form } from './widgets/form.js';
import { healthOf } from './widgets/silo.js';
import { views } from './views/index.js';

export function frame({ route, status, feeds, paused, togglePause, refresh, content }) {
  if (status.error?.kind === 'token') return [bar(status), h('main', { tabindex: -1 }, tokenGate(refresh))];
  if (status.error?.kind === 'forbidden') return [bar(status), h('main', { tabindex: -1 }, notice('bad', 'Access is refused', status.error.message))];

  const gone = feeds.find(feed => feed.error?.kind === 'gone')?.error;
  const current = views.get(route.name)?.under ?? route.name;
  return [
    bar(status,
      h('nav', { 'aria-label': 'Views' }, [...views].filter(([, view]) => !view.under).map(([name, view]) =>
        h('a', { href: href(name), 'aria-current': name === current && 'page' }, view.title))),
      h('div.pulse', gone ? badge('bad', 'Disconnected') : summary(status),
        h('button.small', { onclick: togglePause }, paused ? 'Resume' : 'Pause'))),
    h('main', { key: route.name, tabindex: -1, class: gone && 'stale' },
      gone
        ? notice('bad', 'The dashboard’s server does not answer', `${gone.message} Trying again.`, status.at && ` What you see is from ${clock(status.at)}.`)
        : clusterNotice(status),
      content()),
  ];
}

function bar(status, ...rest) {
  return h('header.bar', h('div',
    h('a.brand', { href: href('') }, h('img', { src: 'icon.svg', alt: '', width: 24, height: 24 }), 'Granary', h('span.muted', status.value?.cluster)),
    rest));
}

function summary({ value, error }) {
  if (error) return badge('bad', 'Cluster unknown');
  if (!value) return null;
  const ready = value.silos.filter(silo => healthOf(silo).tone === 'good').length;
  const tone = ready === 0 ? 'bad' : ready < value.silos.length ? 'warn' : 'good';
  return h('a.badge', { class: tone, href: href('silos') }, value.silos.length ? `${ready} of ${plural(value.silos.length, 'silo')} ready` : 'No silos');
}

function clusterNotice({ value, error }) {
  if (error) return notice('bad', 'The cluster’s members cannot be read', `The store may be away: ${error.message}`);
  if (value?.viewError) return notice('bad', 'The store is away', `The silos shown are the last known: ${value.viewError}`);
  if (value?.silos.length === 0) {
    return notice('warn', 'No silo is running', `Cluster “${value.cluster}” has no members. Stored grains, indexes and reminders can still be read.`);
  }
  const cutOff = value?.silos.filter(silo => silo.checks?.some(check => !check.ok && ['store', 'lease'].includes(check.name)));
  if (cutOff?.length) return notice('bad', `The store is away for ${plural(cutOff.length, 'silo')}`, 'Calls wait until it is back.');
  return null;
}

function tokenGate(refresh) {
  const submit = values => {
    setToken(values.token);
    refresh();
  };
  // Once it is drawn. The autofocus attribute works once for each page, and complains if it is too late.
  queueMicrotask(() => document.activeElement === document.body && document.querySelector('.gate input')?.focus());
  return h('div.gate', card('This dashboard needs its token', null, h('div.body',
    token() && notice('bad', 'That token is wrong', 'Unless a token was configured, the server makes a new one each time it starts.'),
    h('p.muted', 'Open the address that the program printed, or paste that address or its token here.'),
    form(submit, 'Open', field('Token', { name: 'token', type: 'password', required: true })))));
}
