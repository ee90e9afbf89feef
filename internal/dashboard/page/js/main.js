// The page is a function of the URL and the latest answers. A change of either draws it again.

import './keys.js';
import './theme.js';
import { selection, link, onNavigate } from './url.js';
import { drawBoard } from './board.js';
import { drawDetail } from './detail.js';
import { byId, html, render } from './dom.js';
import { drawFilters, showsCall, showsCircuit } from './filters.js';
import { graphOf } from './graph.js';
import { drawMap } from './map.js';
import { noAnswer, noCalls, noCircuits, noMatch, connectionStatus, staleNotice, windowRemark } from './notices.js';
import { arrange } from './order.js';
import { Poll } from './poll.js';
import { summary, tabTitle } from './summary.js';

const board = new Poll(() => draw(true));
const map = new Poll(() => draw(true));
const detail = new Poll(() => drawDetail(detail));

// Each view returns a notice if it has nothing to show.

function showCircuits(shown, steady) {
  drawMap();
  drawBoard(shown, board.data?.time, steady);
  if (!board.data) return noAnswer(board.fault);
  const all = board.data.circuits.length;
  return shown.length === 0 && (all === 0 ? noCircuits(board.data) : noMatch(all, 'circuit'));
}

function showMap() {
  drawBoard([]);
  const calls = map.data?.calls ?? [];
  const graph = graphOf(calls, showsCall);
  drawMap(graph, map.data, board.data?.circuits ?? []);
  if (!map.data) return noAnswer(map.fault);
  return graph.edges.length === 0 && (calls.length === 0 ? noCalls() : noMatch(calls.length, 'link'));
}

const tab = (label, current, changes) => html('a', { href: link(changes), 'aria-current': current && 'page' }, label);

function draw(steady) {
  const onMap = selection.view === 'map';
  const shown = arrange(board.data?.circuits ?? [], selection.sort).filter(showsCircuit);
  const source = onMap && (map.fault || !board.fault) ? map : board;
  const stale = Boolean(source.fault && source.data);

  document.title = tabTitle(board);
  document.body.toggleAttribute('data-stale', stale);
  render(byId('views'), tab('Circuits', !onMap, { view: '', service: '' }), tab('Map', onMap, { view: 'map' }));
  drawFilters(board.data?.circuits, map.data?.calls ?? []);
  render(byId('pulse'), connectionStatus(source));
  render(byId('stale'), stale && staleNotice(source));
  render(byId('summary'), shown.length > 0 && summary(board.data, shown));
  render(byId('empty'), onMap ? showMap() : showCircuits(shown, steady));
  render(byId('remarks'), board.data && windowRemark(board.data));
}

function follow(before = selection) {
  const { view, policy, target, route } = selection;
  board.follow('api/circuits');
  map.follow(view === 'map' ? 'api/map' : undefined);
  detail.follow(policy ? `api/circuit?${new URLSearchParams({ policy, target, route })}` : undefined);
  // The dialog gives the focus back to its tile, so it must close before tiles move.
  drawDetail(detail);
  draw(before.policy !== policy);
}

onNavigate(follow);
follow();
