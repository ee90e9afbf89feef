import { replaceURL, selection } from './url.js';
import { byId, html, render } from './dom.js';
import { split } from './format.js';
import { troubled } from './health.js';
import { orders } from './order.js';

const [name, namespace, sort, trouble] = ['name', 'namespace', 'sort', 'trouble'].map(byId);

const namespaceOf = (qualified) => split(qualified).namespace;
const namesOfCall = (call) => [`${call.from.namespace}/${call.from.name}`, call.target, call.policy ?? ''];

function matches(flow, names, route = '') {
  if (selection.trouble && !troubled(flow)) return false;
  if (selection.namespace && !names.map(namespaceOf).includes(selection.namespace)) return false;
  if (!selection.name) return true;
  const text = `${names.join(' ')} ${route}`.toLowerCase();
  return selection.name.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

// A circuit's callers do not count, because only a few of them are named.
export const showsCircuit = (c) => matches(c, [c.policy, c.target], c.route);
export const showsCall = (call) => matches(call, namesOfCall(call));

const option = (value, label) => html('option', { value, 'data-key': `=${value}` }, label);

export function drawFilters(circuits = [], calls = []) {
  const names = [...circuits.flatMap((c) => [c.policy, c.target]), ...calls.flatMap(namesOfCall)];
  const namespaces = [...new Set([selection.namespace, ...names.map(namespaceOf)])].filter(Boolean).sort();
  render(namespace, option('', 'All namespaces'), namespaces.map((each) => option(each, each)));
  render(sort, [...orders].map(([value, { label }]) => option(value, label)));
  sort.hidden = selection.view === 'map';
  trouble.checked = Boolean(selection.trouble);
  // Setting a value, even the same one, would disturb a caret or an open menu.
  for (const [control, value] of [[name, selection.name], [namespace, selection.namespace],
    [sort, orders.has(selection.sort) ? selection.sort : '']]) {
    if (control.value !== value) control.value = value;
  }
}

for (const control of [name, namespace, sort]) control.addEventListener('input', () => replaceURL({ [control.id]: control.value }));
trouble.addEventListener('input', () => replaceURL({ trouble: trouble.checked ? '1' : '' }));
