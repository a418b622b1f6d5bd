import * as z from 'zod';
import { type GuestSummary, guestSummary } from '../../../cluster/guest.ts';
import { parseEnv } from '../../../cluster/guests/variables.ts';
import type { NewGuestFacts } from '../../../cluster/new-guest.ts';
import { createGuestRequest } from '../../../pve/api/guest-changes.ts';
import { NAME_KEY } from '../../../pve/guest-config.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import type { Edit } from '../../guests/configure/index.ts';
import { overrides } from './application.ts';
import type { GivenConfig } from './settings.ts';

export const creationWork = z.object({
  type: guestSummary.shape.type,
  name: z.string(),
  newid: z.number().optional(),
  node: z.string(),
  pool: z.string().optional(),
  tags: z.array(z.string()),
  /** Null stands for a secret, which is taken from the call's arguments when it is sent. */
  settings: z.record(z.string(), z.string().nullable()),
  /** An imported disk has its image's size until it is grown. */
  growTo: z.number().optional(),
  /** Default: scsi0. */
  growDisk: z.string().optional(),
  /** The ESXi guest that is copied, which must stay off. */
  esxiSource: z.string().optional(),
  /** What is set once an OCI image has been unpacked. */
  overrides: overrides.optional(),
  start: z.boolean(),
  /** Whether to answer a Windows installer's prompt after the start. */
  pressesKey: z.boolean().optional(),
});

export type CreationWork = z.infer<typeof creationWork>;

export function summaryOfNew({ type, name, node }: CreationWork, vmid: number): GuestSummary & GuestAddress {
  return { vmid, type, name, node, state: 'stopped' };
}

export function factsOf(work: Pick<CreationWork, 'type' | 'name' | 'pool' | 'tags'>): NewGuestFacts {
  return (vmid) => ({ vmid, name: work.name, type: work.type, template: false, pool: work.pool, tags: work.tags });
}

export function createRequest(work: CreationWork, vmid: number, config: () => GivenConfig): ApiRequest {
  const { type, node, name, pool, tags, settings } = work;
  const secret = (key: string): string =>
    key === 'env' ? parseEnv(String(config().env)).set.join('\0') : String(config()[key]);
  const values = Object.entries(settings).map(([key, value]) => [key, value ?? secret(key)] as const);
  return createGuestRequest(node, type, {
    ...Object.fromEntries(values),
    vmid,
    [NAME_KEY[type]]: name,
    pool,
    tags: pool ? undefined : tags.join(';') || undefined,
  });
}

/** Lists the edits that follow the creation. Rights on a pool do not cover tags until the guest is in it. */
export function finishingEdits({ pool, tags, growTo, growDisk = 'scsi0' }: CreationWork): Edit[] {
  const tagging: Edit = { kind: 'config', set: { tags: tags.join(';') }, unset: [], allocates: false };
  return [
    ...(pool && tags.length > 0 ? [tagging] : []),
    ...(growTo ? [{ kind: 'resize', disk: growDisk, bytes: growTo } as const] : []),
  ];
}
