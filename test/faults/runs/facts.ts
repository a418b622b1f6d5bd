import type { SimGuest, SimRequest } from '../../../src/sim/index.ts';

export type Tally = Record<string, number>;

export function isWrite({ method, path }: SimRequest) {
  return method !== 'GET' && path !== '/access/ticket' && !path.endsWith('/agent/ping');
}

/** The id that a request would give to a new guest. */
export function newIdIn({ method, path, params }: SimRequest) {
  if (method !== 'POST' || Number(params.force)) return undefined;
  if (path.endsWith('/clone')) return Number(params.newid);
  return /\/(qemu|lxc)$/.test(path) ? Number(params.vmid) : undefined;
}

/** The guests that a request names, the one in its path first. */
export function guestsIn({ path, params }: SimRequest) {
  const named = [/\/(?:qemu|lxc)\/(\d+)/.exec(path)?.[1], params.newid, params.vmid, params.vms];
  return named.map(Number).filter(Boolean);
}

export function nameOf({ config }: Pick<SimGuest, 'config'>) {
  return String(config.name ?? config.hostname ?? '');
}

/** A setting as it will be after a restart. */
export function settingOf({ config, pending }: Pick<SimGuest, 'config' | 'pending'>, key: string) {
  return String((key in pending ? pending[key] : config[key]) ?? '');
}

export function bootDiskOf({ config }: Pick<SimGuest, 'config'>) {
  const key = 'rootfs' in config ? 'rootfs' : 'scsi0';
  const disk = String(config[key]);
  return { key, storage: disk.split(':')[0], gib: Number(/size=(\d+)G/.exec(disk)?.[1]) };
}

/** How often the guest has run the command of the call with this mark. */
export function timesRun({ executed }: SimGuest, mark: string) {
  return executed.filter(({ argv }) => argv.some((word) => word.includes(`echo ${mark}`))).length;
}
