import { type Channel, channel } from 'node:diagnostics_channel';
import type { DiagnosticEvents } from './events.ts';

const named: (name: keyof DiagnosticEvents) => Channel = channel;

// Plain channels, since asking a TracingChannel for subscribers asks five.
export const startChannel: Channel = named('leasekit:start');
export const readChannel: Channel = named('leasekit:read');
export const loadChannel: Channel = named('leasekit:load');
export const changeChannel: Channel = named('leasekit:change');
export const refusedFillChannel: Channel = named('leasekit:refused-fill');
export const errorChannel: Channel = named('leasekit:error');
export const acquireChannel: Channel = named('leasekit:lock:acquire');
export const releaseChannel: Channel = named('leasekit:lock:release');
export const lossChannel: Channel = named('leasekit:lock:loss');
