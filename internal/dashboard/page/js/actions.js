// The page is read-only, so it offers commands, which run with the reader's own rights.

import { command } from './copy.js';
import { html } from './dom.js';
import { split } from './format.js';
import { refuses } from './states.js';

// A pasted name must stay one word of the command.
const quote = (word) => (/^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

function choices({ circuit: c, override }) {
  const { namespace, name } = split(c.policy);
  const policy = `${quote(name)} -n ${quote(namespace)}`;
  const route = c.route === 'default' ? '' : ` --route ${quote(c.route)}`;
  const scope = route ? 'this route' : 'the whole policy';
  const set = (verb, effect) => [`${effect}, for ${scope}`, `kubectl fusebox ${verb} ${policy}${route} --for 10m`];
  const status = ['Read the policy’s conditions and Events', `kubectl describe circuitbreaker ${policy}`];

  switch (override) {
    case 'cluster':
      return [['End the cluster-wide bypass', 'kubectl fusebox resume --all'], status];
    case 'policy':
      return [['End the policy’s override', `kubectl fusebox resume ${policy}`], status];
    case 'route':
      return [['End the route’s override', `kubectl fusebox resume ${policy}${route}`], status];
    case 'owner':
      return [['The override is on the Service owner’s policy, and ends there. This names it', status[1]]];
  }
  if (c.state === 'Unknown') return [['Find why sidecars are silent', 'kubectl fusebox doctor'], status];
  if (c.observe) return [status];
  return [
    refuses(c.state) && set('close', 'If the trip is wrong, let calls through'),
    set('open', 'Refuse every call while the target recovers'),
    set('bypass', 'Turn off every rule but access'),
    status,
  ].filter(Boolean);
}

export const actions = (detail) => choices(detail).map(([effect, text]) =>
  html('div', { class: 'action', 'data-key': text }, html('p', {}, effect), command(text)));
