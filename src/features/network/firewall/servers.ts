import { isIP } from 'node:net';
import type { Context } from '../../../cluster/context.ts';
import { getQdevice } from '../../../pve/api/corosync.ts';
import { getStorageDefinitions } from '../../../pve/api/storage.ts';

/** A machine that the nodes connect to over TCP, and depend on. */
export interface Server {
  what: string;
  /** Absent if it has a host name, which only a node can resolve. */
  address?: string;
  dport: string;
  /** The nodes that use it, if not all do. */
  only?: string[];
}

const CEPH = { port: '3300,6789', besides: '6800:7300' };

/** By the type of storage: the port that its definition can replace, and those that it needs besides. */
const STORAGE_PORTS: Partial<Record<string, { port: string; besides?: string }>> = {
  nfs: { port: '2049', besides: '111' },
  cifs: { port: '445' },
  iscsi: { port: '3260' },
  iscsidirect: { port: '3260' },
  zfs: { port: '3260', besides: '22' },
  pbs: { port: '8007' },
  rbd: CEPH,
  cephfs: CEPH,
};

function endpointOf(text: string): { address?: string; port?: string } {
  if (isIP(text)) return { address: text };
  const [, host = '', port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(text) ?? [];
  return { address: isIP(host) ? host : undefined, port };
}

function qdeviceAt(text: string): Server {
  // Corosync always adds the port, and puts no brackets around an IPv6 address.
  const [, host = text, dport = '5403'] = /^(.+):(\d+)$/.exec(text) ?? [];
  return { what: `corosync's QDevice ${host}`, address: endpointOf(host).address, dport };
}

/** The QDevice, and the servers of the storages that the login can see. */
export async function readServers({ api }: Context): Promise<Server[]> {
  const [{ 'QNetd host': qnetd }, storages] = await Promise.all([getQdevice(api), getStorageDefinitions(api)]);
  const stores = storages.flatMap(({ storage, type, disabled, only, servers, port: setPort }) => {
    const ports = STORAGE_PORTS[type];
    if (!ports || disabled) return [];
    return servers.map(endpointOf).map(({ address, port = setPort ?? ports.port }) => ({
      what: `the ${type} storage ${storage}`,
      address,
      dport: ports.besides ? `${port},${ports.besides}` : String(port),
      only,
    }));
  });
  return [...(qnetd ? [qdeviceAt(qnetd)] : []), ...stores];
}
