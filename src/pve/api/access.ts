import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { flag, maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

const roleRows = z.array(z.object({ roleid: text, privs: maybe(text) }));

const userRows = z.array(
  z.object({
    userid: text,
    enable: maybe(flag),
    expire: maybe(numeric),
    tokens: maybe(z.array(z.object({ tokenid: text }))),
  }),
);

export function getRoles(api: Reader): Promise<z.infer<typeof roleRows>> {
  return api.get('/access/roles', roleRows);
}

export function getUsers(api: Reader, params?: { full: boolean }): Promise<z.infer<typeof userRows>> {
  return api.get('/access/users', userRows, params);
}

export function createRoleRequest(params: { roleid: string; privs: string }): ApiRequest {
  return { method: 'POST', path: '/access/roles', params };
}

export function updateRoleRequest(roleid: string, params: { append?: 1; privs: string }): ApiRequest {
  return { method: 'PUT', path: path`/access/roles/${roleid}`, params };
}

export function createUserRequest(params: { userid: string; comment?: string }): ApiRequest {
  return { method: 'POST', path: '/access/users', params };
}

export function createTokenRequest(
  userid: string,
  name: string,
  params: { privsep: 0 | 1; comment?: string },
): ApiRequest {
  return { method: 'POST', path: path`/access/users/${userid}/token/${name}`, params };
}

export function updateAclRequest(params: { path: string; users: string; roles: string }): ApiRequest {
  return { method: 'PUT', path: '/access/acl', params };
}

export function createPoolRequest(params: { poolid: string }): ApiRequest {
  return { method: 'POST', path: '/pools', params };
}

export function updatePoolRequest(params: {
  poolid?: string;
  vms: string;
  delete?: boolean;
  'allow-move'?: boolean;
}): ApiRequest {
  return { method: 'PUT', path: '/pools', params };
}
