import type { Attributes } from '@opentelemetry/api';
import type { EndEvent, ReadEvent } from '../diagnostics/events.ts';

export const SCOPE = 'leasekit';

type Labelled = Pick<EndEvent, 'prefix'> & Partial<EndEvent & Pick<ReadEvent, 'source'>>;

/** The attributes that spans and metrics share. Each has few values, and none is private. */
export function attributesOf({ prefix, operation, outcome, source, errorType }: Labelled): Attributes {
  const attributes: Attributes = { 'leasekit.prefix': prefix };
  if (operation) attributes['leasekit.operation'] = operation;
  if (outcome) attributes['leasekit.outcome'] = outcome;
  if (source) attributes['leasekit.source'] = source;
  if (errorType) attributes['error.type'] = errorType;
  return attributes;
}
