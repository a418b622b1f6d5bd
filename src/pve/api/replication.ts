import * as z from 'zod';
import { flag, lenient, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

const configRows = z.array(
  z.object({
    id: text,
    guest: numeric,
    source: lenient(text),
    target: lenient(text),
    schedule: lenient(text),
    disable: lenient(flag),
    remove_job: lenient(text),
    comment: lenient(text),
  }),
);

export type ReplicationConfig = z.infer<typeof configRows>[number];

/** Lists the jobs of every node, also of a dead one, but not how they went. */
export function getReplicationConfig(api: Reader): Promise<ReplicationConfig[]> {
  return api.get('/cluster/replication', configRows);
}
