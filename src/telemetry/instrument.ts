import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type MeterProvider, metrics, type TracerProvider, trace } from '@opentelemetry/api';
import { checkBoolean, checkOptionNames, describe } from '../common/checks.ts';
import { processWide } from '../common/process-wide.ts';
import { OptionError } from '../errors.ts';
import { metricListeners } from './metrics.ts';
import { spanStarter } from './spans.ts';

export interface InstrumentOptions {
  /** Default: the global one, even if it is registered later. */
  tracerProvider?: TracerProvider | undefined;
  /** Default: the global one, even if it is registered later. */
  meterProvider?: MeterProvider | undefined;
  /** `false` for metrics alone. */
  spans?: boolean | undefined;
  /** Makes spans only inside another span. */
  requireParentSpan?: boolean | undefined;
  /** Puts keys, tags and lock names on spans. Metrics never carry them. */
  includeKeys?: boolean | undefined;
  /** Puts errors' messages and stacks on spans. They may quote keys and values. */
  includeErrorMessages?: boolean | undefined;
}

export interface Instrumentation {
  /** Stops listening. Spans that have begun still end. */
  disable(): void;
}

const PROVIDERS = { tracerProvider: 'getTracer', meterProvider: 'getMeter' } as const;
const SWITCHES = ['spans', 'requireParentSpan', 'includeKeys', 'includeErrorMessages'] as const;

const installed: { current?: Instrumentation } = processWide('instrumentation', () => ({}));

/**
 * Records spans and metrics for every cache and lock in this process, those that exist already too.
 * A second call replaces the first, so nothing is counted twice.
 */
export function instrument(options: InstrumentOptions = {}): Instrumentation {
  checkOptions(options);
  const { tracerProvider, meterProvider, spans = true } = options;
  const listeners = Object.entries({
    ...metricListeners(() => meterProvider ?? metrics.getMeterProvider()),
    ...(spans && {
      'leasekit:start': spanStarter(() => tracerProvider ?? trace.getTracerProvider(), { ...options }),
    }),
  }) as [string, (event: unknown) => void][];
  installed.current?.disable();
  for (const [name, listener] of listeners) subscribe(name, listener);
  installed.current = {
    disable(): void {
      for (const [name, listener] of listeners.splice(0)) unsubscribe(name, listener);
    },
  };
  return installed.current;
}

function checkOptions(options: InstrumentOptions): void {
  checkOptionNames(options, [...Object.keys(PROVIDERS), ...SWITCHES]);
  for (const name of SWITCHES) if (options[name] !== undefined) checkBoolean(name, options[name]);
  for (const [name, method] of Object.entries(PROVIDERS)) {
    const provider = Reflect.get(options, name);
    if (provider === undefined || typeof provider?.[method] === 'function') continue;
    throw new OptionError(name, `must be a provider, with a ${method} method; got ${describe(provider)}.`);
  }
}
