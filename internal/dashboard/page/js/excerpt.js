// A graph is cut down to what a person can read. Traffic plays no part, or the picture would change with every update.

import { byNamespace, inNameOrder, worstFirst } from './graph.js';
import { troubled } from './health.js';

const mostNodes = 40;
const mostEdges = 70;

// reach lists the edges that lead on from some nodes, the nearest first.
function reach(start, side, end) {
  const nodes = new Set(start);
  const edges = [];
  for (const node of nodes) {
    for (const edge of node[side].toSorted(worstFirst)) {
      edges.push(edge);
      nodes.add(edge[end]);
    }
  }
  return edges;
}

function cut(scope, candidates) {
  const all = new Set(candidates);
  const nodes = new Set();
  const edges = [];
  for (const edge of all) {
    const added = new Set([edge.from, edge.to].filter((node) => !nodes.has(node)));
    if (edges.length === mostEdges || nodes.size + added.size > mostNodes) continue;
    added.forEach((node) => nodes.add(node));
    edges.push(edge);
  }
  return { scope, nodes: [...nodes].sort(inNameOrder), edges: edges.sort(inNameOrder), leftOut: all.size - edges.length };
}

// excerpt picks what to draw, and names that choice in scope. Namespaces are no help to one who has chosen a namespace.
export function excerpt(graph, focus, inNamespace) {
  if (focus) return cut('focus', [...[...focus.in, ...focus.out].sort(worstFirst), ...reach([focus], 'in', 'from'),
    ...reach([focus], 'out', 'to')]);
  const edges = graph.edges.toSorted(worstFirst);
  const whole = cut('whole', edges);
  if (whole.leftOut === 0) return whole;
  const trouble = edges.filter(troubled);
  if (trouble.length > 0) return cut('trouble', [...trouble, ...reach(trouble.map((edge) => edge.from), 'in', 'from')]);
  const namespaces = byNamespace(graph);
  return inNamespace || namespaces.nodes.size === 1 ? whole : cut('namespaces', namespaces.edges.toSorted(worstFirst));
}
