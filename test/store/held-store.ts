import { afterEach, beforeEach, vi } from 'vitest';
import { systemRuntime } from '../../src/common/runtime.ts';
import { Gateway } from '../../src/store/gateway.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';

export function useFakeTimers() {
  beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
  afterEach(() => void vi.useRealTimers());
}

/** Lets ticks and immediates run, which stay real. */
export async function settle() {
  for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
}

export async function advance(ms) {
  vi.advanceTimersByTime(ms);
  await settle();
}

/** A gateway to an in-process store that passes for a remote one. With `hold`, the test answers each request. */
export function gatewayTo({ hold = false, ...members } = {}) {
  const inner = memoryStore();
  const requests = [];
  const method =
    (kind) =>
    (...args) =>
      new Promise((resolve, reject) => {
        const answer = (reply = inner[kind](...args)) => resolve(reply);
        requests.push({ kind, args, answer, reject });
        if (!hold) answer();
      });
  const store = {
    ...inner,
    label: 'test',
    local: false,
    read: method('read'),
    swap: method('swap'),
    ...members,
  };
  const settings = { store, runtime: systemRuntime, storeTimeoutMs: 1000, group: 'group' };
  return { gateway: new Gateway(settings), settings, requests, inner };
}
