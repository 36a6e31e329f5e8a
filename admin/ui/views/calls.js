// Call rate, latency and errors: of all types, of one type's methods, or of one method.

import { Feed } from '../feed.js';
import { go } from '../route.js';
import { heading } from '../widgets/basics.js';
import { charts, hottest, methods } from '../widgets/calls.js';
import { choice, options } from '../widgets/form.js';
import { hostedTypes, unanswered } from '../widgets/silo.js';

export default {
  title: 'Calls',
  feeds: ({ type, method }) => ({ activity: new Feed('activity', { type, method }) }),
  render({ status, activity }, { type, method }) {
    const ofType = all => all.filter(m => !type || m.type === type);
    const called = ofType(activity.value?.methods ?? []).map(m => m.method);
    return [
      heading('Calls',
        choice('Type', { value: type, onchange: event => go('calls', { type: event.target.value || null }) }, options('All types', [type, ...hostedTypes(status)])),
        type && choice('Method', { value: method, onchange: event => go('calls', { type, method: event.target.value || null }) }, options('All methods', [method, ...called]))),
      unanswered(status, activity.value),
      charts(activity),
      methods('Methods', 'last 10 seconds', activity, ofType),
      hottest(status, activity, 20, type),
    ];
  },
};
