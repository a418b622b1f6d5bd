import * as z from 'zod';
import { flag, lenient, text } from '../values.ts';
import type { Reader } from './reader.ts';

/** Permissions by path and privilege. A privilege is granted if present; its value only says whether it propagates. */
export type Granted = Record<string, Record<string, unknown>>;

const granted = z.record(z.string(), z.record(z.string(), z.unknown()));

const aclRows = z.array(
  z.object({ path: text, roleid: text, ugid: lenient(text), type: lenient(text), propagate: lenient(flag) }),
);

export function getPermissions(api: Reader, params?: { path: string; userid?: string }): Promise<Granted> {
  return api.get('/access/permissions', granted, params);
}

export function getAcl(api: Reader): Promise<z.infer<typeof aclRows>> {
  return api.get('/access/acl', aclRows);
}
