// All that the reader has chosen is in the URL, so a link shows a colleague the same thing.

const names = ['view', 'namespace', 'name', 'trouble', 'sort', 'service', 'policy', 'target', 'route'];
const listeners = [];

export const noCircuit = { policy: '', target: '', route: '' };
export const noFilters = { namespace: '', name: '', trouble: '', service: '' };

function read() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(names.map((name) => [name, query.get(name) ?? '']));
}

export let selection = read();

export function link(changes) {
  return `?${new URLSearchParams(Object.entries({ ...selection, ...changes }).filter(([, value]) => value))}`;
}

function changed() {
  const before = selection;
  selection = read();
  listeners.forEach((listener) => listener(before));
}

export const onNavigate = (listener) => listeners.push(listener);

export function navigate(changes) {
  history.pushState(null, '', link(changes));
  changed();
}

// replaceURL leaves no step for the Back button, so that typing in a filter does not fill the history.
export function replaceURL(changes) {
  history.replaceState(null, '', link(changes));
  changed();
}

addEventListener('popstate', changed);
addEventListener('click', (event) => {
  const href = event.target.closest('a')?.getAttribute('href');
  if (!href?.startsWith('?') || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, '', href);
  changed();
});
