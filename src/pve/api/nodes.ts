import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { figure, flag, lenient, maybe, numeric, text, textOr } from '../values.ts';
import type { Reader } from './reader.ts';

const status = z.object({
  uptime: figure,
  loadavg: lenient(z.array(numeric)),
  wait: figure,
  memory: lenient(z.object({ used: numeric, total: numeric })),
  swap: lenient(z.object({ used: numeric, total: numeric })),
  rootfs: lenient(z.object({ avail: numeric, total: numeric })),
  cpuinfo: lenient(z.object({ model: maybe(text), flags: lenient(text) })),
  kversion: lenient(text),
});

const time = z.object({ timezone: lenient(text), time: figure, localtime: figure });

const certificateRows = z.array(z.object({ filename: maybe(text), notafter: maybe(numeric) }));

const serviceRows = z.array(z.object({ service: text, state: lenient(text), 'unit-state': lenient(text) }));

const replicationRows = z.array(
  z.object({
    id: textOr(''),
    guest: figure,
    target: lenient(text),
    disable: lenient(flag),
    remove_job: lenient(text),
    fail_count: figure,
    last_sync: figure,
    next_sync: figure,
    duration: figure,
    pid: figure,
    error: lenient(text),
  }),
);

export function getNodeStatus(api: Reader, node: string, withinMs?: number): Promise<z.infer<typeof status>> {
  return api.get(path`/nodes/${node}/status`, status, undefined, withinMs);
}

export function getNodeTime(api: Reader, node: string, withinMs?: number): Promise<z.infer<typeof time>> {
  return api.get(path`/nodes/${node}/time`, time, undefined, withinMs);
}

const dns = z.object({ search: lenient(text), dns1: lenient(text), dns2: lenient(text), dns3: lenient(text) });

export function getNodeDns(api: Reader, node: string): Promise<z.infer<typeof dns>> {
  return api.get(path`/nodes/${node}/dns`, dns);
}

/** Proxmox reports on a fixed set of units, whether they are installed or not. */
export function getServices(api: Reader, node: string): Promise<z.infer<typeof serviceRows>> {
  return api.get(path`/nodes/${node}/services`, serviceRows);
}

export function getCertificates(api: Reader, node: string): Promise<z.infer<typeof certificateRows>> {
  return api.get(path`/nodes/${node}/certificates/info`, certificateRows);
}

export function getReplicationJobs(
  api: Reader,
  node: string,
  params?: { guest?: number },
): Promise<z.infer<typeof replicationRows>> {
  return api.get(path`/nodes/${node}/replication`, replicationRows, params);
}

export type ReplicationJob = z.infer<typeof replicationRows>[number];

const migrationCapabilities = z.object({ 'has-dbus-vmstate': lenient(flag) });

/** A node on Proxmox VE 8 answers with 501. */
export function getMigrationCapabilities(
  api: Reader,
  node: string,
  withinMs?: number,
): Promise<z.infer<typeof migrationCapabilities>> {
  return api.get(path`/nodes/${node}/capabilities/qemu/migration`, migrationCapabilities, undefined, withinMs);
}

export function nodePowerRequest(node: string, params: { command: 'reboot' | 'shutdown' }): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/status`, params };
}
