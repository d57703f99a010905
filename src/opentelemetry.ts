export { type Instrumentation, type InstrumentOptions, instrument } from './telemetry/instrument.ts';
