import { flag, oneOf, type Params, required, snapshotParam } from '../api/params.ts';
import { onGuest, type Route, route } from '../api/route.ts';
import type { Cluster } from '../model/cluster.ts';
import {
  configAt,
  configDigest,
  GUEST_KINDS,
  type GuestKind,
  isRunning,
  isTemplate,
  nameOf,
  qmpStatus,
  type SimGuest,
} from '../model/guest.ts';
import { haState, isHaManaged } from '../model/ha.ts';
import { interfacesOf } from '../model/network.ts';
import { qemuOf } from '../model/packages.ts';
import { MIB, parseProperties } from '../model/property-string.ts';
import { reportOn } from '../model/status-cycle.ts';
import { isEnabled } from '../model/storage.ts';
import { usageOf } from '../model/usage.ts';
import { disksOf, hasFeature } from '../model/volumes.ts';

const mayAudit = onGuest('VM.Audit');
const NO_PRESSURE = Object.fromEntries(
  ['cpu', 'io', 'memory'].flatMap((resource) => ['some', 'full'].map((extent) => [`pressure${resource}${extent}`, 0])),
);

/** `status` says only whether the process runs; a paused VM shows in `qmpstatus`, which needs `full`. */
function statusRow(cluster: Cluster, guest: SimGuest, full: boolean): object {
  const { vmid, kind, config } = guest;
  const running = isRunning(guest);
  return {
    vmid,
    name: nameOf(guest),
    status: running ? 'running' : 'stopped',
    ...usageOf(reportOn(guest, cluster.now()), cluster.version),
    ...(running && { pid: 20_000 + (vmid % 10_000) }),
    ...(running && cluster.version === 9 && NO_PRESSURE),
    ...(kind === 'lxc' && { type: 'lxc', swap: 0, maxswap: Number(config.swap ?? 512) * MIB }),
    ...(kind === 'qemu' && full && { qmpstatus: qmpStatus(guest) }),
    ...(kind === 'qemu' && full && running && { 'running-qemu': guest.boot.qemu ?? qemuOf(cluster.node(guest.node)) }),
    ...(isTemplate(guest) && { template: 1 }),
    lock: config.lock,
    tags: config.tags,
  };
}

function routesFor(kind: GuestKind): Route[] {
  const path = `/nodes/{node}/${kind}/{vmid}`;
  return [
    route<Params>({
      method: 'GET',
      path: `/nodes/{node}/${kind}`,
      params: kind === 'qemu' ? { full: flag() } : {},
      permission: 'user',
      handle: ({ cluster, caller, node, params }) =>
        cluster
          .guestsInOrder()
          .filter((guest) => guest.kind === kind && guest.node === node && caller.can(`/vms/${guest.vmid}`, 'VM.Audit'))
          .map((guest) => statusRow(cluster, guest, params.full === true)),
    }),
    route({
      method: 'GET',
      path: `${path}/status/current`,
      permission: mayAudit,
      handle({ cluster, node, vmid }) {
        const guest = cluster.guest({ kind, node, vmid });
        return {
          ...statusRow(cluster, guest, true),
          ha: isHaManaged(guest) ? { managed: 1, state: haState(guest) } : { managed: 0 },
          ...(parseProperties(guest.config.agent, 'enabled').enabled === '1' && { agent: 1 }),
        };
      },
    }),
    route({
      method: 'GET',
      path: `${path}/snapshot`,
      permission: mayAudit,
      handle({ cluster, node, vmid }) {
        const guest = cluster.guest({ kind, node, vmid });
        const taken = guest.snapshots.map(({ name, description, time, parent, vmstate = false }) => ({
          name,
          description,
          snaptime: time,
          parent,
          ...(kind === 'qemu' && { vmstate: Number(vmstate) }),
        }));
        const current = { name: 'current', description: 'You are here!', parent: guest.config.parent };
        return [...taken, { ...current, running: Number(isRunning(guest)), digest: configDigest(guest) }];
      },
    }),
    route({
      method: 'GET',
      path: `${path}/feature`,
      params: { feature: required(oneOf('snapshot', 'clone', 'copy')), snapname: snapshotParam },
      permission: mayAudit,
      handle({ cluster, node, vmid, params: { feature, snapname } }) {
        const ref = { kind, node, vmid };
        const config = configAt(kind === 'qemu' ? cluster.probeVm(ref) : cluster.guest(ref), snapname);
        const supported = disksOf(config)
          .filter(({ role }) => role === 'disk')
          .every(
            ({ storage, volid }) =>
              storage && hasFeature(feature, kind, cluster.storage(storage), volid, Boolean(snapname)),
          );
        const storages = disksOf(config).flatMap(({ storage }) => (storage ? [cluster.storage(storage)] : []));
        const nodes = [...cluster.nodes.keys()].filter((name) =>
          storages.every((storage) => isEnabled(storage, name) && (storage.shared || name === node)),
        );
        return { hasFeature: Number(supported), ...(kind === 'qemu' && { nodes }) };
      },
    }),
  ];
}

const containerInterfaces = route({
  method: 'GET',
  path: '/nodes/{node}/lxc/{vmid}/interfaces',
  permission: mayAudit,
  handle({ cluster, node, vmid }) {
    const guest = cluster.findGuest({ kind: 'lxc', node, vmid });
    if (!guest || !isRunning(guest)) return null;
    const addressed = cluster.now() >= guest.boot.at + cluster.timings.address;
    return interfacesOf(guest, addressed).map(({ name, mac = '00:00:00:00:00:00', addresses }) => ({
      name,
      hwaddr: mac,
      'hardware-address': mac,
      inet: addresses.findLast((cidr) => !cidr.includes(':')),
      inet6: addresses.findLast((cidr) => cidr.includes(':')),
      'ip-addresses': addresses.map((cidr) => {
        const [address, prefix] = cidr.split('/');
        return {
          'ip-address': address,
          'ip-address-type': cidr.includes(':') ? 'inet6' : 'inet',
          prefix: Number(prefix),
        };
      }),
    }));
  },
});

export const guestStatusRoutes: Route[] = [...GUEST_KINDS.flatMap(routesFor), containerInterfaces];
