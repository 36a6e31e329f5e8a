// Forms. They never leave the page: submit receives their values.

import { h } from '../dom.js';

export function form(submit, action, ...fields) {
  const onsubmit = event => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h('form.row', { onsubmit }, fields, h('button.primary', action));
}

export function field(label, props) {
  return h('label.grow', { key: label }, h('span', label), h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props }));
}

// choice takes options of [value, text].
export function choice(label, { value, ...props }, options) {
  return h('label', { key: label }, h('span', label), h('select', props,
    options.map(([option, text]) => h('option', { key: option, value: option, selected: option === (value ?? '') }, text))));
}

// options makes a choice's options from names, after one that stands for all of them.
export const options = (all, names) => [['', all], ...[...new Set(names)].filter(Boolean).sort().map(name => [name, name])];
