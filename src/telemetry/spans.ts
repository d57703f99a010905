import { context, type Span, SpanStatusCode, type TracerProvider, trace } from '@opentelemetry/api';
import type { Source } from '../cache/types.ts';
import type { EndEvent, StartEvent } from '../diagnostics/events.ts';
import { messageOf } from '../errors.ts';
import { following } from './following.ts';
import type { InstrumentOptions } from './instrument.ts';
import { attributesOf, SCOPE } from './names.ts';

const MAX_KEYS = 32;
const MAX_KEY_LENGTH = 256;

/** A listener that makes each operation a span, and that span the parent of what runs inside. */
export function spanStarter(
  provider: () => TracerProvider,
  options: InstrumentOptions,
): (event: StartEvent) => void {
  const tracer = following(provider, (by) => by.getTracer(SCOPE));
  return (event) => {
    const parent = context.active();
    if (options.requireParentSpan && !trace.getSpan(parent)) return;
    const attributes = { ...attributesOf(event), 'leasekit.count': event.count };
    const span = tracer().startSpan(`leasekit ${event.operation}`, { attributes }, parent);
    if (options.includeKeys && span.isRecording()) {
      const keys = event.reveal().names.slice(0, MAX_KEYS);
      span.setAttribute(
        'leasekit.keys',
        keys.map((key) => key.slice(0, MAX_KEY_LENGTH)),
      );
    }
    event.follow({
      within: (proceed) => context.with(trace.setSpan(parent, span), proceed),
      end(ending, sources) {
        if (span.isRecording()) describeEnd(span, ending, sources, options);
        span.end();
      },
    });
  };
}

function describeEnd(
  span: Span,
  event: EndEvent,
  sources: readonly Source[],
  options: InstrumentOptions,
): void {
  const isBatch = event.operation === 'getMany';
  span.setAttributes(attributesOf({ ...event, source: isBatch ? undefined : sources[0] }));
  for (const source of isBatch ? new Set(sources) : []) {
    span.setAttribute(`leasekit.sources.${source}`, sources.filter((each) => each === source).length);
  }
  if (event.outcome !== 'failed') return;
  if (!options.includeErrorMessages) return void span.setStatus({ code: SpanStatusCode.ERROR });
  const { error } = event.reveal();
  span.recordException(error instanceof Error ? error : messageOf(error));
  span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
}
