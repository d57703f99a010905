import type { MeterProvider } from '@opentelemetry/api';
import type { DiagnosticEvent, DiagnosticEvents } from '../diagnostics/events.ts';
import { following } from './following.ts';
import { attributesOf, SCOPE } from './names.ts';

type Listeners = {
  [Name in Exclude<keyof DiagnosticEvents, 'leasekit:start'>]: (event: DiagnosticEvents[Name]) => void;
};
type Timed = DiagnosticEvent & ({ readonly durationMs: number } | { readonly heldMs: number });

/** In seconds. The SDK's default buckets suit milliseconds, and would put every read in the first. */
const BUCKETS = [
  1e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60,
  300,
];

export function metricListeners(provider: () => MeterProvider): Listeners {
  const counter = (name: string, unit: string, description: string): ((event: DiagnosticEvent) => void) => {
    const instrument = following(provider, (by) =>
      by.getMeter(SCOPE).createCounter(name, { unit, description }),
    );
    return (event) => instrument().add(1, attributesOf(event));
  };
  const timer = (name: string, description: string): ((event: Timed) => void) => {
    const options = { unit: 's', description, advice: { explicitBucketBoundaries: BUCKETS } };
    const instrument = following(provider, (by) => by.getMeter(SCOPE).createHistogram(name, options));
    return (event) =>
      instrument().record(('heldMs' in event ? event.heldMs : event.durationMs) / 1000, attributesOf(event));
  };
  return {
    'leasekit:read': timer('leasekit.read.duration', 'Reads, one for each key'),
    'leasekit:load': timer('leasekit.load.duration', 'Loader calls'),
    'leasekit:change': timer('leasekit.change.duration', 'Invalidations, writes and sets'),
    'leasekit:refused-fill': counter(
      'leasekit.fills.refused',
      '{fill}',
      'Loaded values that might have been old',
    ),
    'leasekit:error': counter('leasekit.errors', '{error}', 'Failures that were absorbed'),
    'leasekit:lock:acquire': timer('leasekit.lock.wait.duration', 'Attempts to get a lock'),
    'leasekit:lock:release': timer('leasekit.lock.hold.duration', 'The time from a grant to its release'),
    'leasekit:lock:loss': counter('leasekit.lock.losses', '{lease}', 'Leases that were lost while held'),
  };
}
