// Views describe the page with h, and patch changes only what differs, so that a
// refresh keeps focus, scroll positions, open details and half-typed fields.
// A string is always a text node: nothing here parses HTML.

const svgNamespace = 'http://www.w3.org/2000/svg';
const described = new WeakMap(); // an element's last description

// h describes an element, as in h('a.button', {href}, 'Next'). The properties are
// optional. "key" tells siblings apart, and "onclick" and the like are handlers.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const props = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return new Description(tag, props, rest);
}

class Description {
  constructor(tag, { key, ...props }, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

// patch makes the children of parent match their descriptions.
export function patch(parent, children) {
  const spare = Map.groupBy(parent.childNodes, node => identity(described.get(node)));
  const nodes = [children].flat(Infinity).filter(child => child || child === 0).map(child => {
    const old = spare.get(identity(child))?.shift();
    return child instanceof Description ? element(parent, old, child) : text(old, String(child));
  });
  for (const node of [...spare.values()].flat()) node.remove();
  arrange(parent, nodes);
}

const identity = d => d instanceof Description ? `${d.tag} ${d.key ?? d.props.class}` : '';

function text(node, data) {
  node ??= document.createTextNode(data);
  if (node.data !== data) node.data = data;
  return node;
}

function element(parent, node, description) {
  const { tag, props, children } = description;
  const isSVG = tag === 'svg' || parent.namespaceURI === svgNamespace;
  node ??= isSVG ? document.createElementNS(svgNamespace, tag) : document.createElement(tag);
  const before = described.get(node)?.props ?? {};
  for (const name in { ...before, ...props }) {
    const value = props[name];
    if (value === before[name]) continue;
    if (name.startsWith('on')) node[name] = value ?? null;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
    // Once a control has been used, it no longer follows these attributes.
    if (name === 'selected') node.selected = value;
    if (name === 'value' && tag === 'input') node.value = value ?? '';
  }
  described.set(node, description);
  patch(node, children);
  return node;
}

// Moving a node takes the focus from it, so the others move around the one that has it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
