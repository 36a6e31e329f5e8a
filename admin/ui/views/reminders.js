// The reminders that are set, of all types or of one.

import { h } from '../dom.js';
import { Feed } from '../feed.js';
import { go } from '../route.js';
import { card, empty, heading, loaded } from '../widgets/basics.js';
import { choice, options } from '../widgets/form.js';
import { reminderTable } from '../widgets/stored.js';
import { paged } from '../widgets/table.js';

export default {
  title: 'Reminders',
  feeds: ({ type, cursor }) => ({ types: new Feed('types', {}, Infinity), reminders: new Feed('reminders', { type, cursor }, Infinity) }),
  render: ({ types, reminders, refresh }, params) => [
    heading('Reminders', choice('Type', { value: params.type, onchange: event => go('reminders', { type: event.target.value || null }) },
      options('All types', [params.type, ...(types.value ?? []).filter(t => t.hasReminders).map(t => t.name)]))),
    card('Set', h('button.small', { onclick: refresh }, 'Refresh'), loaded(reminders, page =>
      paged(page, 'reminders', params, rows => reminderTable(rows, true), empty('No reminders', 'A grain sets one with SetReminder.')))),
  ],
};
