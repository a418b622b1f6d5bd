import * as z from 'zod';
import type { Reader } from '../pve/api/reader.ts';
import { text } from '../pve/values.ts';

/** The major versions of Proxmox VE that are supported. */
export const OLDEST_MAJOR = 8;
export const NEWEST_MAJOR = 9;

export async function readVersion(api: Reader): Promise<{ version: string; major: number }> {
  const { version } = await api.get('/version', z.object({ version: text }));
  return { version, major: Number.parseInt(version, 10) };
}
