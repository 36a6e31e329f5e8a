// The dialog that comes before every action, and then tells how it went.

import { h, patch } from '../dom.js';
import { notice } from './basics.js';

// run receives the values of fields, and resolves to a sentence about the outcome.
export function confirmAction({ title, text, fields, action, run, done }) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.setAttribute('aria-label', title);
  dialog.onclose = () => dialog.remove();

  const show = ({ busy, outcome, error }) => patch(dialog, h('form', { onsubmit },
    h('h2', title),
    outcome ? notice('good', 'Done', outcome) : [h('p', text), fields],
    error && notice('bad', error.kind === 'input' || error.kind === 'forbidden' ? 'That was refused' : 'That did not finish, and may yet take effect', error.message),
    h('div.row',
      h('button', { type: 'button', autofocus: true, onclick: () => dialog.close() }, outcome || busy ? 'Close' : 'Cancel'),
      !outcome && h('button.danger', { disabled: busy }, busy ? 'Working…' : action))));

  async function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    show({ busy: true });
    show(await run(values).then(outcome => ({ outcome }), error => ({ error })));
    dialog.querySelector('button').focus();
    done();
  }

  show({});
  dialog.showModal();
}
