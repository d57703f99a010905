import { hasSubscribers } from 'node:diagnostics_channel';
import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { expect, onTestFinished, test } from 'vitest';
import { Locks, memoryStore } from '../../src/index.ts';
import { instrument } from '../../src/opentelemetry.ts';
import { cacheOn, held, never, switchable } from '../cache/helpers.ts';

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

function sdk() {
  const [exporter, reader] = [new InMemorySpanExporter(), new OnDemandReader()];
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const spans = () => exporter.getFinishedSpans();
  const pathOf = (span) => {
    const parent = spans().find((each) => each.spanContext().spanId === span.parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${span.name}` : span.name;
  };
  const collect = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  return {
    providers: { tracerProvider, meterProvider: new MeterProvider({ readers: [reader] }) },
    spans,
    paths: () => spans().map(pathOf),
    collect,
    inSpan: (name, work) =>
      tracerProvider.getTracer('app').startActiveSpan(name, async (span) => {
        const result = await work();
        span.end();
        return result;
      }),
    /** A metric's counts, by source, error type or outcome. */
    async counts(name) {
      const counts = {};
      const points = (await collect()).find(({ descriptor }) => descriptor.name === name)?.dataPoints;
      for (const { attributes, value } of points ?? []) {
        const label =
          attributes['leasekit.source'] ?? attributes['error.type'] ?? attributes['leasekit.outcome'];
        counts[label ?? 'all'] = (counts[label ?? 'all'] ?? 0) + (value.count ?? value);
      }
      return counts;
    },
  };
}

function setUp(options = {}) {
  const made = sdk();
  const telemetry = instrument({ ...made.providers, ...options });
  onTestFinished(() => telemetry.disable());
  const { store, state } = switchable(memoryStore());
  const locks = new Locks({ store, prefix: 'jobs', onError() {} });
  onTestFinished(() => locks.close());
  return { ...made, telemetry, state, locks, cache: cacheOn(store) };
}

test("a loader's spans are inside its own read, though reads share a store batch", async () => {
  const { cache, inSpan, paths } = setUp();
  const request = (name) =>
    inSpan(name, async () => {
      await cache.get(name, () => inSpan(`query ${name}`, () => 1));
      await inSpan('after', () => 1);
    });
  await Promise.all([request('a'), request('b')]);
  for (const name of 'ab') {
    expect(paths()).toContain(`${name} > leasekit get > leasekit load > query ${name}`);
    expect(paths()).toContain(`${name} > after`);
  }
});

test('getMany is one span and a read for each key', async () => {
  const { cache, inSpan, paths, spans, counts } = setUp();
  await cache.get('a', () => 1);
  await cache.getMany(['a', 'b', 'c'], () => inSpan('query', () => new Map()));
  expect(paths().slice(2)).toEqual([
    'leasekit getMany > leasekit load > query',
    'leasekit getMany > leasekit load',
    'leasekit getMany',
  ]);
  expect(spans()[1].attributes['leasekit.source']).toBe('filled');
  expect(spans().at(-1).attributes).toEqual({
    'leasekit.prefix': 'p',
    'leasekit.operation': 'getMany',
    'leasekit.outcome': 'ok',
    'leasekit.count': 3,
    'leasekit.sources.hit': 1,
    'leasekit.sources.filled': 2,
  });
  expect(await counts('leasekit.read.duration')).toEqual({ hit: 1, filled: 3 });
  expect(await counts('leasekit.load.duration')).toEqual({ ok: 2 });
});

test("a write's span covers its change, and a lock's only the wait", async () => {
  const { cache, locks, inSpan, paths } = setUp();
  await inSpan('job', () => locks.withLock('n', () => cache.write('k', () => inSpan('update', () => 1))));
  expect(paths()).toEqual([
    'job > leasekit acquire',
    'job > leasekit write > update',
    'job > leasekit write',
    'job',
  ]);
});

test('changes, refused fills, errors and locks have metrics', async () => {
  const { cache, locks, state, counts } = setUp();
  await cache.get('k', () => cache.invalidate('k'));
  await locks.withLock('n', () => locks.tryAcquire('n'));
  await locks.acquire('brief', { leaseMs: 500 });
  state.down = true;
  await cache.get('k', () => 1);
  expect(await counts('leasekit.change.duration')).toEqual({ ok: 1 });
  expect(await counts('leasekit.fills.refused')).toEqual({ lost: 1 });
  expect(await counts('leasekit.errors')).toHaveProperty('STORE_UNAVAILABLE');
  expect(await counts('leasekit.lock.wait.duration')).toEqual({ ok: 2, refused: 1 });
  expect(await counts('leasekit.lock.hold.duration')).toEqual({ all: 1 });
  await expect.poll(() => counts('leasekit.lock.losses')).toEqual({ all: 1 });
});

test.each([
  [{}, false, false],
  [{ includeKeys: true }, true, false],
  [{ includeErrorMessages: true }, false, true],
])('with %o, spans show keys: %s, and messages: %s', async (options, keys, messages) => {
  const { cache, locks, spans, collect } = setUp(options);
  await cache.get('secret', () => 'private value', { tags: 'secret' });
  await cache.invalidateTags('secret');
  await locks.withLock('secret', () => locks.tryAcquire('secret'));
  await expect(cache.get('secret', () => cache.get('secret', never))).rejects.toThrow('secret');
  const shows = (part) => spans().map((span) => inspect(part(span), { depth: null }).includes('secret'));
  expect(new Set(shows((span) => span.attributes))).toEqual(new Set([keys]));
  expect(shows((span) => [span.name, span.status, span.events]).includes(true)).toBe(messages);
  expect(spans().at(-1)).toMatchObject({
    status: { code: SpanStatusCode.ERROR },
    attributes: { 'error.type': 'CYCLE' },
  });
  expect(JSON.stringify(spans().map((span) => [span.attributes, span.events]))).not.toContain(
    'private value',
  );
  expect(JSON.stringify(await collect())).not.toMatch(/secret|private/);
});

test('an abort is no error', async () => {
  const { cache, spans, counts } = setUp();
  await expect(cache.get('k', never, { signal: AbortSignal.abort() })).rejects.toThrow();
  expect(spans()).toMatchObject([{ status: { code: SpanStatusCode.UNSET } }]);
  expect(await counts('leasekit.read.duration')).toEqual({ aborted: 1 });
});

test.each([
  [{ spans: false }, ['request']],
  [{ requireParentSpan: true }, ['request > leasekit get', 'request']],
])('%o leaves out spans, but no read', async (options, expected) => {
  const { cache, inSpan, paths, counts } = setUp(options);
  await cache.get('k', () => 1);
  await inSpan('request', () => cache.get('k', never));
  expect(paths()).toEqual(expected);
  expect(await counts('leasekit.read.duration')).toEqual({ filled: 1, hit: 1 });
});

test('disable ends the spans under way, and leaves no subscriber', async () => {
  const { cache, telemetry, paths } = setUp();
  const loader = held(1);
  const reading = cache.get('k', loader.load);
  await loader.reached;
  telemetry.disable();
  loader.open();
  await reading;
  await cache.get('k', never);
  expect(paths()).toEqual(['leasekit get > leasekit load', 'leasekit get']);
  expect(['start', 'read', 'load', 'error'].filter((name) => hasSubscribers(`leasekit:${name}`))).toEqual([]);
});

test('a second call replaces the first, and a refused one does not', async () => {
  const { cache, telemetry, providers, counts } = setUp();
  const second = instrument(providers);
  onTestFinished(() => second.disable());
  await cache.get('k', () => 1);
  telemetry.disable();
  expect(() => instrument({ keys: true } as never)).toThrow('Option keys is unknown');
  expect(() => instrument({ includeKeys: 'false' } as never)).toThrow(
    'Option includeKeys must be true or false',
  );
  expect(() => instrument({ meterProvider: {} } as never)).toThrow('Option meterProvider');
  await cache.get('k', never);
  expect(await counts('leasekit.read.duration')).toEqual({ filled: 1, hit: 1 });
});

test("it finds an SDK that a bundle's own copy of the API registers later", async () => {
  const { cache, providers, paths } = setUp({ tracerProvider: undefined });
  await cache.get('k', () => 1);
  const { TraceAPI } = createRequire(import.meta.url)(
    '../../node_modules/@opentelemetry/api/build/src/api/trace.js',
  );
  new TraceAPI().setGlobalTracerProvider(providers.tracerProvider);
  onTestFinished(() => trace.disable());
  await cache.get('k', never);
  expect(paths()).toEqual(['leasekit get']);
});

test('it finds an SDK that is registered later', async () => {
  const { cache, providers, paths, counts } = setUp({ tracerProvider: undefined, meterProvider: undefined });
  await cache.get('k', () => 1);
  trace.setGlobalTracerProvider(providers.tracerProvider);
  metrics.setGlobalMeterProvider(providers.meterProvider);
  onTestFinished(() => void [trace.disable(), metrics.disable()]);
  await cache.get('k', never);
  expect(paths()).toEqual(['leasekit get']);
  expect(await counts('leasekit.read.duration')).toEqual({ hit: 1 });
});
