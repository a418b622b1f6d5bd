import * as z from 'zod';
import { parseProperties } from '../property-string.ts';
import { isTrue, maybe } from '../values.ts';
import type { Reader } from './reader.ts';

const REBALANCE = 'ha-auto-rebalance';

const options = z.object({ crs: maybe(z.union([z.string(), z.record(z.string(), z.unknown())])) });

/** Whether HA moves its guests to even out the load. Without Sys.Audit on `/`, Proxmox leaves the option out. */
export async function getHaRebalancing(api: Reader): Promise<boolean> {
  const { crs = {} } = await api.get('/cluster/options', options);
  return isTrue(typeof crs === 'string' ? parseProperties(crs).get(REBALANCE) : String(crs[REBALANCE]));
}
