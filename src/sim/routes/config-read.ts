import { findParam, flag, snapshotParam } from '../api/params.ts';
import { onGuest, type Route, route } from '../api/route.ts';
import { rejectParams } from '../common/errors.ts';
import { cloudInitRows } from '../model/cloud-init.ts';
import { configAt, configDigest, configWithPending, GUEST_KINDS, type GuestKind } from '../model/guest.ts';
import { CONFIG_KEYS } from './config-keys.ts';

/** A value with the JSON type that its key has on the wire, however a test wrote it. */
function onTheWire(kind: GuestKind, key: string, value: string | number): string | number | string[][] {
  if (key === 'lxc' && typeof value === 'string') return value.split('\n').map((line) => line.split(/: (.*)/, 2));
  if (key === 'cipassword') return '**********';
  if (key === 'description' && kind === 'lxc') return `${String(value).trimEnd()}\n`;
  const type = findParam(CONFIG_KEYS[kind], key, 9)?.type;
  if (!type) return value;
  return type === 'integer' || type === 'boolean' ? Number(value) : String(value);
}

function routesFor(kind: GuestKind): Route[] {
  return [
    route({
      method: 'GET',
      path: `/nodes/{node}/${kind}/{vmid}/config`,
      params: { current: flag(), snapshot: snapshotParam },
      permission: onGuest('VM.Audit'),
      handle({ cluster, node, vmid, params: { current, snapshot } }) {
        if (current && snapshot) {
          rejectParams({
            snapshot: "cannot use 'snapshot' parameter with 'current'",
            current: "cannot use 'snapshot' parameter with 'current'",
          });
        }
        const guest = cluster.guest({ kind, node, vmid });
        const config = current || snapshot ? configAt(guest, snapshot) : configWithPending(guest);
        const entries = Object.entries(config).map(([key, value]) => [key, onTheWire(kind, key, value)] as const);
        const snaptime = guest.snapshots.find(({ name }) => name === snapshot)?.time;
        return { ...Object.fromEntries(entries), snaptime, digest: configDigest(guest) };
      },
    }),
    route({
      method: 'GET',
      path: `/nodes/{node}/${kind}/{vmid}/pending`,
      permission: onGuest('VM.Audit'),
      handle({ cluster, node, vmid }) {
        const guest = cluster.guest({ kind, node, vmid });
        const rows = Object.keys({ ...guest.config, ...guest.pending }).map((key) => {
          const [value, pending] = [guest.config[key], guest.pending[key]];
          return {
            key,
            ...(value !== undefined && { value: onTheWire(kind, key, value) }),
            ...(pending === null ? { delete: 1 } : pending !== undefined && { pending: onTheWire(kind, key, pending) }),
          };
        });
        return [...rows, { key: 'digest', value: configDigest(guest) }];
      },
    }),
  ];
}

export const configReadRoutes: Route[] = [
  ...GUEST_KINDS.flatMap(routesFor),
  route({
    method: 'GET',
    path: '/nodes/{node}/qemu/{vmid}/cloudinit',
    permission: onGuest('VM.Audit'),
    handle: ({ cluster, node, vmid }) => cloudInitRows(cluster.guest({ kind: 'qemu', node, vmid })),
  }),
];
