// Ties the address to a view, and keeps that view's feeds and the page fresh.

import { patch } from './dom.js';
import { Feed } from './feed.js';
import { frame } from './frame.js';
import { currentRoute } from './route.js';
import { shareToken, takeTokenFromAddress } from './token.js';
import { views, missing } from './views/index.js';

const root = document.getElementById('app');
const status = new Feed('status');
let route, view;
let feeds = {};
let paused = false;
let held = false; // new figures wait while text is selected, so that it can be copied

const allFeeds = () => [status, ...Object.values(feeds)].filter(Boolean);
const refresh = () => allFeeds().filter(feed => feed.isWanted()).forEach(feed => feed.refresh());

function togglePause() {
  paused = !paused;
  render();
}

function render() {
  const content = () => view.render({ ...feeds, status, refresh }, route.params);
  patch(root, frame({ route, status, feeds: allFeeds(), paused, togglePause, refresh, content }));
  sayWhyStill();
}

function sayWhyStill() {
  patch(document.getElementById('held'), paused ? 'Paused' : held && 'Not refreshed while text is selected');
}

function navigate() {
  takeTokenFromAddress();
  route = currentRoute();
  view = views.get(route.name) ?? missing;
  Object.values(feeds).forEach(feed => feed?.close());
  feeds = view.feeds?.(route.params) ?? {};
  document.title = `${view.title} · Granary`;
  getSelection().removeAllRanges();
  render();
  refresh();
}

// Nothing is asked while nobody looks, or until a refused token has been replaced.
function poll() {
  if (!document.hidden && !paused && status.error?.kind !== 'token') allFeeds().forEach(feed => feed.poll());
}

Feed.onchange = () => {
  held = document.getSelection().type === 'Range' && !document.activeElement.matches('input');
  if (held) sayWhyStill();
  else render();
};
document.addEventListener('selectionchange', () => held && Feed.onchange());

addEventListener('hashchange', () => {
  navigate();
  if (document.activeElement === document.body) root.querySelector('main').focus({ preventScroll: true });
  scrollTo(0, 0);
});
navigate();
shareToken(refresh);
setInterval(poll, 250);
