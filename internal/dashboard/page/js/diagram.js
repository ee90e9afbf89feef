import { link } from './url.js';
import { weight } from './charts.js';
import { svg } from './dom.js';
import { percent, rate, shorten, split } from './format.js';
import { failedPercent, flowTone, losing, refusedPercent, total, troubled } from './health.js';
import { box, layOut } from './layout.js';
import { describe, refuses, unusual } from './states.js';

// Five columns can shrink to a laptop's screen and still be read. More scroll.
const widestToShrink = 1300;

export function flowFigure(flow) {
  if (flow.state === 'Unprotected' && total(flow) === 0) return '';
  if (refuses(flow.state) || !losing(flow)) return `${rate(total(flow))}/s`;
  return refusedPercent(flow) > failedPercent(flow) ? `${percent(refusedPercent(flow))} refused` : `${percent(failedPercent(flow))} errors`;
}

const shape = (state, x, y) => svg('path', { class: 'shape', d: describe(state).shape, transform: `translate(${x} ${y}) scale(.8)` });

function drawEdge(edge, { slots, backward }) {
  const y = (slot) => slot.y + slot.height / 2;
  const [first, ...rest] = slots;
  const hops = rest.map((slot, i) => {
    const bend = (slots[i].x + box.width + slot.x) / 2;
    return `H${slots[i].x + box.width + 6}C${bend} ${y(slots[i])} ${bend} ${y(slot)} ${slot.x - 6} ${y(slot)}`;
  });
  const arrow = backward ? `M${first.x + box.width} ${y(first)}l8 -4.5v9z` : `M${slots.at(-1).x} ${y(slots.at(-1))}l-8 -4.5v9z`;
  const [before, last] = slots.slice(-2);
  const mark = { x: (before.x + box.width + last.x) / 2, y: (y(before) + y(last)) / 2 };
  return svg('g', { class: 'edge', 'data-key': edge.id, 'data-state': edge.state, 'data-tone': troubled(edge) && flowTone(edge) },
    svg('title', {}, `${edge.from.name} calls ${edge.to.name}: ${describe(edge.state).label} ${flowFigure(edge)}`),
    svg('path', { class: 'wire', d: `M${first.x + box.width} ${y(first)}${hops.join('')}`,
      'stroke-width': (1.25 + 3 * weight(total(edge))).toFixed(1) }),
    svg('path', { class: 'arrow', d: arrow }),
    unusual(edge.state) && [svg('circle', { cx: mark.x, cy: mark.y, r: 9 }), shape(edge.state, mark.x - 6.4, mark.y - 6.4)]);
}

function drawNode(node, { x, y }, focused) {
  const { namespace, name } = split(node.name);
  const label = node.state === 'Unprotected' && total(node) > 0 ? 'Partly no policy' : describe(node.state).label;
  const status = node.state ? [label, flowFigure(node)].filter(Boolean).join(' · ') : node.kind ?? 'Service';
  const choice = node.kind === 'Namespace' ? { namespace: node.name } : { service: focused ? '' : node.id };
  const shown = shorten(name, 20);
  const room = 21 - shown.length;
  return svg('a', {
    class: 'node', href: link(choice), transform: `translate(${x} ${y})`, 'aria-current': focused,
    'data-key': node.id, 'data-state': node.state, 'data-tone': node.state && flowTone(node),
      'data-troubled': Boolean(node.state) && troubled(node),
  },
  svg('title', {}, `${node.name}: ${status}`),
  svg('rect', { ...box, rx: 9 }),
  svg('text', { class: 'name', x: 12, y: 21 }, shown, room > 3 && svg('tspan', { dx: 6 }, shorten(namespace, room))),
  node.state && shape(node.state, 11, 28.5),
  svg('text', { class: 'status', x: node.state ? 28 : 12, y: 39 }, status));
}

export function diagram({ nodes, edges }, focus) {
  const { slots, paths, width, height } = layOut(nodes, edges);
  const calmFirst = [...paths].sort(([a], [b]) => troubled(a) - troubled(b));
  const leftToRight = [...slots].sort(([, a], [, b]) => a.x - b.x || a.y - b.y);
  return svg('svg', { class: 'diagram', 'data-fits': width <= widestToShrink, width, height, viewBox: `0 0 ${width} ${height}` },
    svg('g', { 'aria-hidden': true }, calmFirst.map(([edge, path]) => drawEdge(edge, path))),
    svg('g', {}, leftToRight.map(([node, slot]) => drawNode(node, slot, node === focus))));
}
