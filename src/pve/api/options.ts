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

const migrationOptions = z.object({ migration: options.shape.crs });

/** The network that migrations use instead of the nodes' own addresses, if one is set. */
export async function getMigrationNetwork(api: Reader): Promise<string | undefined> {
  const { migration = {} } = await api.get('/cluster/options', migrationOptions);
  const network = typeof migration === 'string' ? parseProperties(migration).get('network') : migration.network;
  return typeof network === 'string' ? network : undefined;
}
