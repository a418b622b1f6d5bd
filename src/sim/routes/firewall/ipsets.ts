import { flag, required, text } from '../../api/params.ts';
import { type Call, type Route, route } from '../../api/route.ts';
import { EDITING } from '../../api/settings.ts';
import { fail, rejectParams } from '../../common/errors.ts';
import { ALIAS_REFERENCE, cleanCidr, entryFault, NAME_PATTERN } from '../../model/firewall-checks.ts';
import type { GuestConfig, SimIpset } from '../../model/guest.ts';
import { beginEdit, commentOf, namesFor, type Scope, sortedBy, withDigest } from './scopes.ts';

const ipsetName = text({ pattern: NAME_PATTERN, maxLength: 64 });
const NAME = { name: required(ipsetName) };
const ADDRESS = { ...NAME, cidr: required(text()) };
const ENTRY = { ...ADDRESS, nomatch: flag(), comment: text() };
const { digest } = EDITING;

type Named = Call<{ name: string }>;

function ipsetsOf(scope: Scope, call: Call): SimIpset[] {
  return scope.owner(call).firewallIpsets ?? [];
}

function ipsetOf(scope: Scope, call: Named): SimIpset {
  const { name } = call.params;
  return ipsetsOf(scope, call).find((ipset) => ipset.name === name) ?? fail(`no such IPSet '${name}'`);
}

function newEntry(cidr: string, { nomatch, comment }: { nomatch?: boolean; comment?: string }): GuestConfig {
  return { cidr, ...(nomatch && { nomatch: 1 }), ...commentOf(comment) };
}

function setRoutes(scope: Scope, path: string): Route[] {
  const rowsOf = (call: Call): object[] =>
    sortedBy(ipsetsOf(scope, call), ({ name }) => name).map(({ name, comment }) => ({ name, comment }));
  return [
    route({ method: 'GET', path, permission: scope.read, handle: (call) => withDigest(rowsOf(call)) }),
    route({
      method: 'POST',
      path,
      params: { ...NAME, comment: text(), rename: ipsetName, digest },
      permission: scope.write,
      handle(call) {
        const { rename, comment } = call.params;
        const name = call.params.name.toLowerCase();
        const ipsets = ipsetsOf(scope, call);
        beginEdit(call, rowsOf(call), rename && call.params.digest);
        if (name !== rename && ipsets.some((ipset) => ipset.name === name)) {
          rejectParams({ name: `IPSet '${name}' ${rename ? 'does already exist' : 'already exists'}` });
        }
        if (!rename) {
          ipsets.push({ name, ...commentOf(comment), entries: [] });
          return;
        }
        const ipset = ipsets.find((each) => each.name === rename);
        if (!ipset) rejectParams({ name: `IPSet '${rename}' does not exist` });
        ipset.name = name;
        if (comment !== undefined) ipset.comment = commentOf(comment).comment;
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{name}`,
      params: { ...NAME, force: flag() },
      permission: scope.write,
      handle(call) {
        beginEdit(call);
        const ipset = ipsetOf(scope, call);
        if (ipset.entries.length && !call.params.force) fail(`IPSet '${ipset.name}' is not empty`);
        ipsetsOf(scope, call).splice(ipsetsOf(scope, call).indexOf(ipset), 1);
      },
    }),
  ];
}

function entryRoutes(scope: Scope, path: string): Route[] {
  const rowsOf = (call: Named): { cidr: string }[] =>
    sortedBy(ipsetOf(scope, call).entries, ({ cidr }) => String(cidr)).map((entry) => {
      const cidr = String(entry.cidr);
      const fault = entryFault(cidr, namesFor(call));
      return { ...entry, cidr, errors: fault && { cidr: fault } };
    });
  const missing = (): never => rejectParams({ cidr: 'no such IP/Network' });
  return [
    route({ method: 'GET', path, params: NAME, permission: scope.read, handle: (call) => withDigest(rowsOf(call)) }),
    route({
      method: 'POST',
      path,
      params: ENTRY,
      permission: scope.write,
      handle(call) {
        beginEdit(call);
        const { entries } = ipsetOf(scope, call);
        const fault = entryFault(call.params.cidr, namesFor(call));
        if (fault && ALIAS_REFERENCE.test(call.params.cidr)) fail(fault);
        if (fault) rejectParams({ cidr: fault });
        const cidr = cleanCidr(call.params.cidr);
        if (entries.some((entry) => entry.cidr === cidr)) rejectParams({ cidr: `address '${cidr}' already exists` });
        entries.push(newEntry(cidr, call.params));
      },
    }),
    route({
      method: 'GET',
      path: `${path}/{cidr}`,
      params: ADDRESS,
      permission: scope.read,
      handle: (call) => withDigest(rowsOf(call)).find(({ cidr }) => cidr === call.params.cidr) ?? missing(),
    }),
    route({
      method: 'PUT',
      path: `${path}/{cidr}`,
      params: { ...ENTRY, digest },
      permission: scope.write,
      handle(call) {
        beginEdit(call, rowsOf(call), call.params.digest);
        const { entries } = ipsetOf(scope, call);
        const index = entries.findIndex(({ cidr }) => cidr === call.params.cidr);
        if (index < 0) missing();
        entries[index] = newEntry(call.params.cidr, call.params);
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{cidr}`,
      params: { ...ADDRESS, digest },
      permission: scope.write,
      handle(call) {
        beginEdit(call, rowsOf(call), call.params.digest);
        const ipset = ipsetOf(scope, call);
        ipset.entries = ipset.entries.filter(({ cidr }) => cidr !== call.params.cidr);
      },
    }),
  ];
}

export function ipsetRoutes(scope: Scope): Route[] {
  return [...setRoutes(scope, `${scope.path}/ipset`), ...entryRoutes(scope, `${scope.path}/ipset/{name}`)];
}
