import { describe, refuses, unusual } from './states.js';

// These take a circuit or one call of the map.

export const total = ({ perSecond }) => perSecond.passed + perSecond.refused;
export const refusedPercent = (flow) => (total(flow) > 0 ? (100 * flow.perSecond.refused) / total(flow) : 0);
export const failedPercent = ({ errorPercent, perSecond }) =>
  errorPercent ?? (perSecond.failed > 0 ? (100 * perSecond.failed) / perSecond.passed : 0);

const bands = [[50, 'bad'], [25, 'poor'], [10, 'warn'], [0, 'good']];
const healthy = bands.length - 1;

export const toneOfPercent = (share) => bands.find(([least]) => share >= least)[1];
const band = (flow) => bands.findIndex(([least]) => Math.max(failedPercent(flow), refusedPercent(flow)) >= least);

// An open circuit has no errors, because it makes no calls, and must not look healthy for that.
export function tone(flow) {
  if (refuses(flow.state)) return describe(flow.state).tone;
  return total(flow) > 0 ? bands[band(flow)][1] : 'none';
}

export const losing = (flow) => band(flow) < healthy;
export const flowTone = (flow) => (losing(flow) ? tone(flow) : describe(flow.state).tone);
export const troubled = (flow) => unusual(flow.state) || losing(flow);

// severity is lowest for the worst. It is coarse, so that it seldom changes. Lost calls come before a harmless override.
export function severity(flow) {
  const { rank } = describe(flow.state);
  if (refuses(flow.state)) return rank;
  return 100 * (1 + band(flow)) + rank;
}
