import type { Context } from '../../../cluster/context.ts';
import { readNetworkRows } from '../../../cluster/survey/networks.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import type { Listing } from './listing.ts';

export async function listNetworks(context: Context, scope: Scope): Promise<Listing> {
  return {
    columns: [
      'iface',
      'node',
      'type',
      'active',
      'addresses',
      'gateway',
      'ports',
      'vlan',
      'vlan_aware',
      'zone',
      'comment',
    ],
    rows: await readNetworkRows(context, scope),
  };
}
