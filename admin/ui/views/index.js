// The views by name, in the order of the navigation. A view has a title, makes its
// feeds from the address's parameters, and renders them. One that is "under"
// another has no place of its own in the navigation.

import { empty } from '../widgets/basics.js';
import calls from './calls.js';
import grain from './grain.js';
import grains from './grains.js';
import indexes from './indexes.js';
import overview from './overview.js';
import reminders from './reminders.js';
import silo from './silo.js';
import silos from './silos.js';
import slow from './slow.js';
import stored from './stored.js';

export const views = new Map(Object.entries({ '': overview, slow, calls, silos, silo, grains, grain, stored, indexes, reminders }));

export const missing = { title: 'No such view', render: () => empty('No such view', 'Choose one above.') };
