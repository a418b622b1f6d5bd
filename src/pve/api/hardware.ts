import * as z from 'zod';
import { path } from '../request.ts';
import { text } from '../values.ts';
import type { Reader } from './reader.ts';

const addresses = z.array(z.object({ id: text }).transform(({ id }) => id));

/** Such as `0000:01:00.0`. Proxmox leaves out some classes unless the list of them is emptied. */
export function getPciAddresses(api: Reader, node: string): Promise<string[]> {
  return api.get(path`/nodes/${node}/hardware/pci`, addresses, { 'pci-class-blacklist': '', verbose: false });
}
