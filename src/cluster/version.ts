import { getVersion } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';

/** The major versions of Proxmox VE that are supported. */
export const OLDEST_MAJOR = 8;
export const NEWEST_MAJOR = 9;

export async function readVersion(api: Reader): Promise<{ version: string; major: number }> {
  const { version } = await getVersion(api);
  return { version, major: Number.parseInt(version, 10) };
}
