import { toSeconds } from '../common/clock.ts';
import { isRunning } from './guest.ts';
import { GIB, MIB, parseProperties } from './property-string.ts';
import type { Version } from './roles.ts';
import type { Report } from './status-cycle.ts';
import { disksOf } from './volumes.ts';

export const NODE_CPUS = 16;

export interface Usage {
  cpus: number;
  cpu: number;
  maxmem: number;
  mem: number;
  memhost?: number;
  maxdisk: number;
  disk: number;
  uptime: number;
  netin: number;
  netout: number;
  diskread: number;
  diskwrite: number;
}

/** Sizes come from the config. Load is made up, and steady for each id. */
export function usageOf(report: Report, version: Version): Usage {
  const { kind, vmid, config } = report;
  const running = isRunning(report);
  const uptime = running ? Math.max(0, toSeconds(report.at - report.bootedAt)) : 0;
  const load = running ? 0.2 + ((vmid * 37) % 50) / 100 : 0;
  const maxmem = Number(parseProperties(config.memory, 'current').current ?? 512) * MIB;
  const mem = Math.round(maxmem * (running ? (report.load?.memory ?? load) : 0));
  const disks = disksOf(config).filter(({ role, key }) => role === 'disk' && !/^(efidisk|tpmstate|mp)/.test(key));
  const maxdisk = disks[0]?.size || (kind === 'lxc' ? 4 * GIB : 0);
  return {
    cpus:
      kind === 'qemu'
        ? Number(config.vcpus ?? Math.min(NODE_CPUS, Number(config.cores ?? 1) * Number(config.sockets ?? 1)))
        : Number(config.cores ?? NODE_CPUS),
    cpu: report.state === 'running' ? (report.load?.cpu ?? load / 8) : 0,
    maxmem,
    mem,
    ...(version === 9 && kind === 'qemu' && { memhost: mem }),
    maxdisk,
    disk: kind === 'lxc' && running ? Math.round(maxdisk * report.filesystemUse) : 0,
    uptime,
    netin: uptime * 2100,
    netout: uptime * 900,
    diskread: uptime * 4096,
    diskwrite: uptime * 8192,
  };
}
