import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { flag, lenient, maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

const roleRows = z.array(z.object({ roleid: text, privs: maybe(text) }));

const userRows = z.array(
  z.object({
    userid: text,
    enable: maybe(flag),
    expire: maybe(numeric),
    groups: maybe(text),
    comment: lenient(text),
    tokens: maybe(
      z.array(z.object({ tokenid: text, privsep: maybe(flag), expire: maybe(numeric), comment: lenient(text) })),
    ),
  }),
);

const groupRows = z.array(z.object({ groupid: text, users: maybe(text), comment: lenient(text) }));

const realmRows = z.array(z.object({ realm: text, type: text, tfa: lenient(text) }));

const secondFactorRows = z.array(
  z.object({ userid: text, entries: z.array(z.object({ type: text, enable: maybe(flag) })) }),
);

const poolRows = z.array(
  z.object({ members: z.array(z.object({ type: text, vmid: maybe(numeric), storage: maybe(text) })) }),
);

export function getRoles(api: Reader): Promise<z.infer<typeof roleRows>> {
  return api.get('/access/roles', roleRows);
}

export function getUsers(api: Reader, params?: { full: boolean }): Promise<z.infer<typeof userRows>> {
  return api.get('/access/users', userRows, params);
}

export function getGroups(api: Reader): Promise<z.infer<typeof groupRows>> {
  return api.get('/access/groups', groupRows);
}

export function getRealms(api: Reader): Promise<z.infer<typeof realmRows>> {
  return api.get('/access/domains', realmRows);
}

export function getSecondFactors(api: Reader): Promise<z.infer<typeof secondFactorRows>> {
  return api.get('/access/tfa', secondFactorRows);
}

/** The list has every member, also those that the login may not see otherwise. */
export async function getPoolMembers(
  api: Reader,
  poolid: string,
): Promise<z.infer<typeof poolRows>[number]['members']> {
  return (await api.get('/pools', poolRows, { poolid })).flatMap(({ members }) => members);
}

export function createRoleRequest(params: { roleid: string; privs: string }): ApiRequest {
  return { method: 'POST', path: '/access/roles', params };
}

export function updateRoleRequest(roleid: string, params: { append?: 1; privs: string }): ApiRequest {
  return { method: 'PUT', path: path`/access/roles/${roleid}`, params };
}

export function createUserRequest(params: { userid: string; comment?: string; expire?: number }): ApiRequest {
  return { method: 'POST', path: '/access/users', params };
}

export function createTokenRequest(
  userid: string,
  name: string,
  params: { privsep: 0 | 1; comment?: string; expire?: number },
): ApiRequest {
  return { method: 'POST', path: path`/access/users/${userid}/token/${name}`, params };
}

export function deleteUserRequest(userid: string): ApiRequest {
  return { method: 'DELETE', path: path`/access/users/${userid}` };
}

export function deleteTokenRequest(userid: string, name: string): ApiRequest {
  return { method: 'DELETE', path: path`/access/users/${userid}/token/${name}` };
}

export function updateAclRequest(params: {
  path: string;
  roles: string;
  users?: string;
  groups?: string;
  tokens?: string;
  propagate?: 0;
  delete?: 1;
}): ApiRequest {
  return { method: 'PUT', path: '/access/acl', params };
}

export function createPoolRequest(params: { poolid: string; comment?: string }): ApiRequest {
  return { method: 'POST', path: '/pools', params };
}

export function deletePoolRequest(params: { poolid: string }): ApiRequest {
  return { method: 'DELETE', path: '/pools', params };
}

export function updatePoolRequest(params: {
  poolid?: string;
  vms: string;
  delete?: boolean;
  'allow-move'?: boolean;
}): ApiRequest {
  return { method: 'PUT', path: '/pools', params };
}
