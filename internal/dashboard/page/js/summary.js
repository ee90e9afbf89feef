// The headline above the board: the worst news, and the totals.

import { link, noFilters } from './url.js';
import { html } from './dom.js';
import { figure } from './numbers.js';
import { count, list, plural, rate } from './format.js';
import { total } from './health.js';
import { caveat } from './notices.js';
import { describe, icon, refuses, unusual } from './states.js';
import { losesCalls } from './tile.js';

const namedCallers = 4;

const isOpen = (c) => refuses(c.state);
const are = (n) => `${plural(n, 'circuit')} ${n === 1 ? 'is' : 'are'}`;

function verdict(circuits) {
  const countOf = (test) => circuits.filter(test).length;
  const [open, half, lossy, odd] = [isOpen, (c) => c.state === 'HalfOpen', losesCalls, (c) => unusual(c.state)].map(countOf);
  if (open > half) return ['Open', `${are(open - half)} open${half > 0 ? `, ${count(half)} half-open` : ''}`];
  if (half > 0) return ['HalfOpen', `${are(half)} half-open`];
  if (lossy > 0) return ['WouldOpen', `None is open, but ${are(lossy)} losing calls`];
  if (odd === 0) return ['Closed', 'No circuit is open'];
  const { state } = circuits.find((c) => unusual(c.state));
  return [state, `${describe(state).label}: ${count(countOf((c) => c.state === state))} of ${plural(circuits.length, 'circuit')}`];
}

function affectedCallers(circuits) {
  const hurting = circuits.filter(losesCalls);
  const callers = [...new Set(hurting.flatMap((c) => c.callers ?? []))];
  if (callers.length === 0) return '';
  const others = callers.length > namedCallers || hurting.some((c) => c.moreCallers > 0);
  return `Hurting ${list([...callers.slice(0, namedCallers), ...(others ? ['others'] : [])])}. `;
}

// A filter must not make an outage look like calm.
function hidden(all, shown) {
  const open = all.filter(isOpen).length - shown.filter(isOpen).length;
  return open > 0 && [html('a', { href: link(noFilters) }, `The filters hide ${plural(open, 'open circuit')}.`), ' '];
}

// summary takes the circuits that the filters show, worst first.
export function summary(board, shown) {
  const [state, sentence] = verdict(shown);
  const sum = (of) => `${rate(shown.reduce((all, c) => all + of(c), 0))}/s`;
  return [
    html('div', { class: 'verdict', 'data-tone': describe(state).tone }, icon(state),
      html('h1', { 'aria-live': 'polite' }, sentence),
      html('p', {}, hidden(board.circuits, shown), affectedCallers(shown), caveat(board))),
    html('dl', { class: 'totals' },
      figure('Circuits', shown.length < board.circuits.length ? `${count(shown.length)} of ${count(board.circuits.length)}` : count(shown.length)),
      figure('Calls', sum(total)), figure('Failed', sum((c) => c.perSecond.failed)),
        figure('Refused', sum((c) => (c.observe ? 0 : c.perSecond.refused)))),
  ];
}

// tabTitle speaks for the whole cluster, and can be read from another tab.
export function tabTitle({ data, fault }) {
  const open = data?.circuits.filter(isOpen).length;
  return [fault ? 'Stale' : open > 0 && `${count(open)} open`, 'Fusebox'].filter(Boolean).join(' · ');
}
