// The buttons that change the cluster, each behind a confirmation.

import { act } from '../api.js';
import { h } from '../dom.js';
import { confirmAction } from '../widgets/confirm.js';
import { choice } from '../widgets/form.js';
import { siloName, silosOf } from '../widgets/silo.js';

function button(status, size, dialog) {
  return status.value && !status.value.readOnly && h('button', { key: dialog.action, class: size, onclick: () => confirmAction(dialog) }, `${dialog.action}…`);
}

export function drainButton(status, silo, done, size) {
  const stranded = silo.soleHostOf ?? [];
  return !silo.draining && button(status, size, {
    action: 'Drain', done,
    title: `Drain ${silo.address}?`,
    text: ['It hands its grains to the other silos, and takes no more until it is restarted. ',
      stranded.length > 0 && h('strong.bad', `No other silo hosts ${stranded.join(', ')}, so calls to those grains will fail.`)],
    run: () => act('drain', { silo: silo.id }).then(() => `${silo.address} is drained, and can be stopped.`),
  });
}

export function deactivateButton(status, { type, key }, done) {
  return button(status, null, {
    action: 'Deactivate', done,
    title: `Deactivate ${type}/${key}?`,
    text: 'Its stored state stays, and the next call activates it again. A stuck grain must be discarded: its open calls then end with an unknown outcome.',
    fields: choice('Open requests', { name: 'force' }, [['', 'Let them finish'], ['true', 'Discard the activation now']]),
    run: ({ force }) => act('deactivate', { type, key, force }).then(({ silos }) => silos?.length ? 'The activation has ended.' : 'It was not active.'),
  });
}

export function migrateButton(status, { type, key, silo }, done) {
  const others = silosOf(status).filter(other => other.id !== silo && !other.draining && other.types?.includes(type));
  return others.length > 0 && button(status, null, {
    action: 'Migrate', done,
    title: `Migrate ${type}/${key}?`,
    text: 'It moves once its open requests have ended. Calls in line follow it.',
    fields: choice('To', { name: 'to' }, [['', 'Any other silo'], ...others.map(other => [other.id, other.address])]),
    run: ({ to }) => act('migrate', { type, key, to }).then(moved => `It now lives on ${siloName(status, moved.to)}.`),
  });
}
