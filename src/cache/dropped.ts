import type { Gateway } from '../store/gateway.ts';
import type { Parts } from './parts.ts';

// A registry holds its values strongly, and the parts reach the user's callbacks, which may refer to the
// cache. So it holds only the gateway, weakly: whatever still renews or listens keeps that alive.
const partsOf = new WeakMap<Gateway, Parts>();
const registry = new FinalizationRegistry<WeakRef<Gateway>>((reference) => {
  const gateway = reference.deref();
  const parts = gateway && partsOf.get(gateway);
  // Less than `close`: loads under way still fill, and failed invalidations are still retried.
  if (parts) void Promise.allSettled([parts.tier?.close(), parts.announcer.close(), parts.wakeups.close()]);
});

/**
 * Once `cache` has been collected, gives its read lease back and ends its subscriptions. Otherwise they
 * would last as long as the process, and every invalidation would wait for its acknowledgement.
 */
export function releaseWhenDropped(cache: object, parts: Parts): void {
  if (!parts.settings.memory) return;
  partsOf.set(parts.gateway, parts);
  registry.register(cache, new WeakRef(parts.gateway));
}

/** For `close`, which releases everything itself. */
export function cancelRelease(parts: Parts): void {
  partsOf.delete(parts.gateway);
}
