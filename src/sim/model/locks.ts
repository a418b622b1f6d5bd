import { fail } from '../common/errors.ts';
import type { GuestKind } from './guest.ts';
import type { SimStorage } from './storage.ts';

const DEFAULT_WAIT_MS = 10_000;

/** Whoever waits for a lock: a request, or a task, which has a log and can be interrupted. */
export interface Waiter {
  sleep(ms: number): Promise<void>;
  log?(line: string): void;
}

export interface Lock {
  key: string;
  waitingLine: string;
  timeoutError: string;
  shared?: boolean;
  waitMs?: number;
}

function fileLock(node: string, file: string): Lock {
  return {
    key: `${node}:${file}`,
    waitingLine: 'trying to acquire lock...',
    timeoutError: `can't lock file '${file}' - got timeout`,
  };
}

export function guestLock({ kind, node, vmid }: { kind: GuestKind; node: string; vmid: number }): Lock {
  const file = kind === 'qemu' ? `/var/lock/qemu-server/lock-${vmid}.conf` : `/run/lock/lxc/pve-config-${vmid}.lock`;
  return fileLock(node, file);
}

export function storageLock({ id, shared }: SimStorage, node: string): Lock {
  if (!shared) return fileLock(node, `/var/lock/pve-manager/pve-storage-${id}`);
  return {
    key: `storage-${id}`,
    waitingLine: `trying to acquire cfs lock 'storage-${id}' ...`,
    timeoutError: `cfs-lock 'storage-${id}' error: got lock request timeout`,
  };
}

interface Claim {
  shared: boolean;
  granted: boolean;
  wake?: () => void;
}

/** File and cluster locks, granted in the order of asking. */
export class Locks {
  private readonly claims = new Map<string, Claim[]>();

  async hold<T>(lock: Lock, waiter: Waiter, work: () => T | Promise<T>): Promise<T> {
    const claim: Claim = { shared: lock.shared ?? false, granted: false };
    this.update(lock.key, (claims) => [...claims, claim]);
    try {
      if (!claim.granted) {
        waiter.log?.(lock.waitingLine);
        const woken = new Promise<void>((resolve) => {
          claim.wake = resolve;
        });
        await Promise.race([woken, waiter.sleep(lock.waitMs ?? DEFAULT_WAIT_MS)]);
        if (!claim.granted) fail(lock.timeoutError);
      }
      return await work();
    } finally {
      this.update(lock.key, (claims) => claims.filter((other) => other !== claim));
    }
  }

  private update(key: string, change: (claims: Claim[]) => Claim[]): void {
    const claims = change(this.claims.get(key) ?? []);
    for (const claim of claims) {
      if (claim.granted || claims.some((other) => other.granted && !(other.shared && claim.shared))) continue;
      claim.granted = true;
      claim.wake?.();
    }
    if (claims.length) this.claims.set(key, claims);
    else this.claims.delete(key);
  }
}
