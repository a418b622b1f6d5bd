import { withoutEscapeSequences } from '../../core/text.ts';
import { type GuestConfig, parseDisk } from '../guest-config.ts';

/** What follows `keyword` on each line that begins with it. */
export function valuesOf(output: string, keyword: string): string[] {
  return output
    .split('\n')
    .filter((line) => line === keyword || line.startsWith(`${keyword} `))
    .map((line) => line.slice(keyword.length + 1).trimEnd());
}

export interface ChecklistFinding {
  level: 'failure' | 'warning' | 'notice';
  /** On one line. */
  text: string;
}

export interface Checklist {
  findings: ChecklistFinding[];
  passed: number;
}

const LEVELS: Record<string, ChecklistFinding['level']> = { FAIL: 'failure', WARN: 'warning', NOTICE: 'notice' };

/** pve8to9 exits with 0 whatever it finds, so only its summary shows that it ran to the end. */
export function parseChecklist(output: string): Checklist | undefined {
  const text = withoutEscapeSequences(output);
  const passed = /^= SUMMARY =\s+TOTAL: +\d+\s+PASSED: +(\d+)/m.exec(text)?.[1];
  if (passed === undefined) return undefined;
  // A finding goes on until the next finding, heading or line of progress.
  const parts = text.split(/^(?=(?:PASS|INFO|SKIP|NOTICE|WARN|FAIL): |= .* =$|[A-Z][a-z]+ing .*\.\.$)/m);
  const findings = parts.flatMap((part) => {
    const [, word = '', rest = ''] = /^(FAIL|WARN|NOTICE): (.*)/s.exec(part) ?? [];
    const level = LEVELS[word];
    return level ? { level, text: rest.replace(/\s+/g, ' ').trim() } : [];
  });
  return { findings, passed: Number(passed) };
}

const GUEST_LINE = /^guest [\w-]+\/(\d+)\.conf$/;

/** Every value is text. */
export function parseConfigs(output: string): Map<number, GuestConfig> {
  const configs = new Map<number, GuestConfig>();
  let config: Record<string, string> = {};
  for (const line of output.split('\n')) {
    const vmid = GUEST_LINE.exec(line)?.[1];
    if (line.startsWith('guest ')) config = {};
    if (vmid) configs.set(Number(vmid), config);
    const [, key, value = ''] = /^setting ([a-z][\w.-]*)\s*[:=](.*)$/s.exec(line) ?? [];
    if (key) config[key] = value.trim();
  }
  return configs;
}

/** The volumes of a guest's snapshots, by the snapshot's name. A saved memory is among them. */
export type SnapshotVolumes = Map<string, string[]>;

/** Reads the same output as `parseConfigs`. */
export function parseSnapshotVolumes(output: string): Map<number, SnapshotVolumes> {
  const guests = new Map<number, SnapshotVolumes>();
  let snapshots: SnapshotVolumes = new Map();
  let volumes: string[] = [];
  for (const line of output.split('\n')) {
    const vmid = GUEST_LINE.exec(line)?.[1];
    if (line.startsWith('guest ')) snapshots = new Map();
    if (vmid) guests.set(Number(vmid), snapshots);
    if (/^(guest|section) /.test(line)) volumes = [];
    // Pending changes and sections such as "special:cloudinit" are no snapshots.
    const name = /^section (?!pending$)([\w-]+)$/i.exec(line)?.[1];
    if (name) snapshots.set(name, volumes);
    const disk = parseDisk('scsi0', /^volume \w+:(.*)$/.exec(line)?.[1]?.trim() ?? '');
    if (disk?.storage && disk.role === 'data') volumes.push(disk.volume);
  }
  return guests;
}

export interface ReplicaSnapshot {
  dataset: string;
  job: string;
  /** When the replication began, in seconds since the epoch. */
  time: number;
}

export function parseReplicaSnapshots(output: string): ReplicaSnapshot[] {
  return valuesOf(output, 'snapshot').flatMap((name) => {
    const [, dataset, job, time] = /^([^@]+)@__replicate_(\d+-\d+)_(\d{1,11})__$/.exec(name) ?? [];
    return dataset && job ? { dataset, job, time: Number(time) } : [];
  });
}

export interface Probed {
  address: string;
  /** `unknown` means that the probe could not be sent, such as for want of a route. */
  verdict: 'answers' | 'silent' | 'unknown';
  /** What it answered, such as "a ping" or "port 22", or why that is unknown. */
  detail?: string;
}

export function parseProbes(output: string, addresses: readonly string[]): Probed[] {
  return addresses.map((address) => {
    for (const verdict of ['answers', 'silent', 'unknown'] as const) {
      const [detail] = valuesOf(output, `${verdict} ${address}`);
      if (detail !== undefined) return { address, verdict, detail: detail || undefined };
    }
    return { address, verdict: 'unknown', detail: 'the probe gave no result' };
  });
}
