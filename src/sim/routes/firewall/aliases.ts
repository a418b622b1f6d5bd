import { required, text } from '../../api/params.ts';
import { type Call, type Route, route } from '../../api/route.ts';
import { EDITING } from '../../api/settings.ts';
import { rejectParams } from '../../common/errors.ts';
import { NAME_PATTERN, versionOf } from '../../model/firewall-checks.ts';
import type { GuestConfig } from '../../model/guest.ts';
import { beginEdit, commentOf, type Scope, sortedBy, withDigest } from './scopes.ts';

const aliasName = text({ pattern: NAME_PATTERN, maxLength: 64 });
const NAME = { name: required(aliasName) };
const ALIAS = { ...NAME, cidr: required(text()), comment: text() };

function keyOf({ name }: GuestConfig): string {
  return String(name).toLowerCase();
}

function newAlias(name: string, cidr: string, comment: string | undefined): GuestConfig {
  if (!versionOf(cidr)) {
    rejectParams({ cidr: 'invalid format - value does not look like a valid IP address or CIDR network\n' });
  }
  return { name, cidr: cidr.replace(versionOf(cidr) === 4 ? /\/32$/ : /\/128$/, ''), ...commentOf(comment) };
}

export function aliasRoutes({ path: base, read, write, owner }: Scope): Route[] {
  const path = `${base}/aliases`;
  const aliasesOf = (call: Call): GuestConfig[] => owner(call).firewallAliases ?? [];
  const indexOf = (call: Call, name: string): number =>
    aliasesOf(call).findIndex((alias) => keyOf(alias) === name.toLowerCase());
  const rowsOf = (call: Call): GuestConfig[] =>
    sortedBy(aliasesOf(call), keyOf).map((alias) => ({ ...alias, ipversion: versionOf(String(alias.cidr)) }));
  return [
    route({ method: 'GET', path, permission: read, handle: (call) => withDigest(rowsOf(call)) }),
    route({
      method: 'POST',
      path,
      params: ALIAS,
      permission: write,
      handle(call) {
        const { name, cidr, comment } = call.params;
        const alias = newAlias(name, cidr, comment);
        beginEdit(call);
        if (indexOf(call, name) >= 0) rejectParams({ name: `alias '${name}' already exists` });
        aliasesOf(call).push(alias);
      },
    }),
    route({
      method: 'GET',
      path: `${path}/{name}`,
      params: NAME,
      permission: read,
      handle: (call) =>
        rowsOf(call).find((alias) => keyOf(alias) === call.params.name.toLowerCase()) ??
        rejectParams({ name: 'no such alias' }),
    }),
    route({
      method: 'PUT',
      path: `${path}/{name}`,
      params: { ...ALIAS, rename: aliasName, digest: EDITING.digest },
      permission: write,
      handle(call) {
        const { name, rename = name, cidr, comment, digest } = call.params;
        const alias = newAlias(rename, cidr, comment);
        beginEdit(call, rowsOf(call), digest);
        const index = indexOf(call, name);
        if (index < 0) rejectParams({ name: 'no such alias' });
        if (![-1, index].includes(indexOf(call, rename))) rejectParams({ name: `alias '${rename}' already exists` });
        aliasesOf(call)[index] = alias;
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{name}`,
      params: { ...NAME, digest: EDITING.digest },
      permission: write,
      handle(call) {
        beginEdit(call, rowsOf(call), call.params.digest);
        const index = indexOf(call, call.params.name);
        if (index >= 0) aliasesOf(call).splice(index, 1);
      },
    }),
  ];
}
