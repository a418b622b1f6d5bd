import { type Disk, disksOf, type GuestConfig } from './guest-config.ts';
import { parseProperties } from './property-string.ts';

/** Marks the CD drive that held a VM's `user_data`. It stays when the ISO is ejected, and goes with clones and backups. */
const SERIAL = 'pve-mcp-cidata';

const ISO_NAME = /^(?:[^:/]+:iso\/)?pve-mcp-cidata-(\d{3,9})-[0-9a-f]{12}\.iso$/;

/** `mark` is a digest that tells the VM from others that have had its id. */
export function cidataName(vmid: number, mark: string): string {
  return `${SERIAL}-${vmid}-${mark.slice(0, 12)}.iso`;
}

/** The VM that a file name or volume id was made for, if it is a cidata ISO of ours. */
export function cidataOwner(volume: string): number | undefined {
  const vmid = ISO_NAME.exec(volume)?.[1];
  return vmid === undefined ? undefined : Number(vmid);
}

/** The drive's setting, with an ISO or with `none`. */
export function cidataSetting(volume: string): string {
  return `${volume},media=cdrom,serial=${SERIAL}`;
}

/** The drive by which a VM was set up from `user_data`, whatever it holds now. */
export function cidataDriveOf(config: GuestConfig): Disk | undefined {
  return disksOf(config).find(
    ({ key, volume }) => parseProperties(String(config[key])).get('serial') === SERIAL || cidataOwner(volume),
  );
}
