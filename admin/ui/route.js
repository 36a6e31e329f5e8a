// A view's address is #/name?params, and holds all that is needed to show it again.

export function query(params = {}) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null)).toString();
  return text && `?${text}`;
}

export const href = (name, params) => `#/${name}${query(params)}`;

export function go(name, params) {
  location.hash = href(name, params);
}

export function currentRoute() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name, params: Object.fromEntries(new URLSearchParams(search)) };
}
