import { API_KIND, type ApiRequest, type GuestAddress, guestPath, type Params, path } from '../request.ts';

/** Creates a guest or restores a backup. `params` has the new guest's settings. */
export function createGuestRequest(
  node: string,
  type: GuestAddress['type'],
  params: Params & { vmid: number },
): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/${API_KIND[type]}`, params };
}

export function cloneGuestRequest(
  source: GuestAddress,
  params: {
    newid: number;
    name?: string;
    hostname?: string;
    full: boolean;
    storage?: string;
    format?: string;
    snapname?: string;
    pool?: string;
    target?: string;
  },
): ApiRequest {
  return { method: 'POST', path: guestPath(source, '/clone'), params };
}

export function destroyGuestRequest(guest: GuestAddress, params: { purge?: boolean }): ApiRequest {
  return { method: 'DELETE', path: guestPath(guest), params };
}

/** `asTask` is for a VM whose change allocates a disk, and so may outlast a request. */
export function updateConfigRequest(guest: GuestAddress, params: Params, asTask = false): ApiRequest {
  return { method: asTask ? 'POST' : 'PUT', path: guestPath(guest, '/config'), params };
}

export function changePowerRequest(
  guest: GuestAddress,
  action: string,
  params: { timeout?: number; 'overrule-shutdown'?: boolean },
): ApiRequest {
  return { method: 'POST', path: guestPath(guest, path`/status/${action}`), params };
}

export function migrateGuestRequest(guest: GuestAddress, params: Params & { target: string }): ApiRequest {
  return { method: 'POST', path: guestPath(guest, '/migrate'), params };
}

export function resizeDiskRequest(
  guest: GuestAddress,
  params: { disk: string; size: string; digest?: string },
): ApiRequest {
  return { method: 'PUT', path: guestPath(guest, '/resize'), params };
}

export function moveDiskRequest(
  guest: GuestAddress,
  disk: string,
  params: { storage: string; format?: string; delete?: boolean; digest?: string },
): ApiRequest {
  return guest.type === 'vm'
    ? { method: 'POST', path: guestPath(guest, '/move_disk'), params: { disk, ...params } }
    : { method: 'POST', path: guestPath(guest, '/move_volume'), params: { volume: disk, ...params } };
}

export function makeTemplateRequest(guest: GuestAddress): ApiRequest {
  return { method: 'POST', path: guestPath(guest, '/template') };
}

export function createSnapshotRequest(
  guest: GuestAddress,
  params: { snapname: string; description?: string; vmstate?: boolean },
): ApiRequest {
  return { method: 'POST', path: guestPath(guest, '/snapshot'), params };
}

export function rollbackSnapshotRequest(guest: GuestAddress, name: string, params: { start?: boolean }): ApiRequest {
  return { method: 'POST', path: guestPath(guest, path`/snapshot/${name}/rollback`), params };
}

export function deleteSnapshotRequest(guest: GuestAddress, name: string): ApiRequest {
  return { method: 'DELETE', path: guestPath(guest, path`/snapshot/${name}`) };
}
