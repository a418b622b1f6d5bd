/** The source of all simulated time. */
export interface SimClock {
  now(): number;
  sleep(ms: number): Promise<void>;
}

export const realClock: SimClock = {
  now: () => Date.now(),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms).unref()),
};

/** How long things take, in milliseconds. */
export interface SimTimings {
  /** From a request's UPID to its task's first step: the window in which two clones can race for an id. */
  fork: number;
  linkedClone: number;
  fullClone: number;
  start: number;
  stop: number;
  shutdown: number;
  /** From the end of a VM's reboot task to the separate start task. */
  rebootGap: number;
  /** From power-on until the agent answers. */
  boot: number;
  /** From power-on until a NIC has its address. */
  address: number;
  migrate: number;
  /** How long one allocation holds its storage's lock. */
  storageLock: number;
  /** From an HA request until the HA manager acts on it. */
  ha: number;
  /** To take, delete or roll back a snapshot. */
  snapshot: number;
  /** How long a rebooting node is offline. */
  nodeReboot: number;
  /** From a node's boot until Ceph has caught up on its OSDs. */
  cephRecovery: number;
  /** To back up or restore one guest. */
  backup: number;
  download: number;
  /** To copy an upload from `/var/tmp` to its storage. */
  uploadCopy: number;
  /** From `vncproxy` until a serial display's terminal has connected to the port. */
  terminal: number;
}

export const defaultTimings: Readonly<SimTimings> = {
  fork: 50,
  linkedClone: 500,
  fullClone: 3500,
  start: 1000,
  stop: 500,
  shutdown: 2000,
  rebootGap: 1000,
  boot: 3000,
  address: 3000,
  migrate: 3000,
  storageLock: 250,
  ha: 5000,
  snapshot: 500,
  nodeReboot: 60_000,
  cephRecovery: 0,
  backup: 4000,
  download: 3000,
  uploadCopy: 500,
  terminal: 1500,
};

export const DAY = 86_400_000;

/** A length of time as task logs show it. */
export function describeDuration(ms: number): string {
  return new Date(ms).toISOString().slice(11, 19);
}

export function toSeconds(ms: number): number {
  return Math.floor(ms / 1000);
}
