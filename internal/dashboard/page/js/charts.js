import { svg } from './dom.js';
import { rate } from './format.js';

// weight is from 0 to 1. It is logarithmic, so that 1, 30 and 1,000 calls a second all look different.
export const weight = (perSecond) => Math.min(1, Math.log1p(perSecond) / Math.log1p(5000));

// The radius is in whole pixels, so that a steady rate starts no animation.
export const circle = (perSecond, tone) =>
  svg('svg', { class: 'circle', viewBox: '-28 -28 56 56', 'data-tone': tone, 'aria-hidden': true },
    svg('circle', { r: Math.round(4 + 23 * weight(perSecond)) }));

// The curve starts from zero, so a steady rate looks steady.
export function curve(points) {
  const peak = Math.max(0, ...points);
  const last = Math.max(points.length - 1, 1);
  const line = points.map((point, i) => `${i ? 'L' : 'M'}${i} ${(98 - (90 * point) / (peak || 1)).toFixed(1)}`).join('');
  return svg('svg', { class: 'curve', viewBox: `0 0 ${last} 100`, preserveAspectRatio: 'none', role: 'img' },
    svg('title', {}, `Calls a second over two minutes, at most ${rate(peak)}`),
    line && [svg('path', { class: 'area', d: `${line}V100H0z` }), svg('path', { class: 'line', d: line })]);
}

export const meter = (share) =>
  svg('svg', { class: 'meter', 'aria-hidden': true },
    svg('rect', { width: `${(100 * Math.min(1, share)).toFixed(1)}%`, height: '100%' }));
