import { oneOf } from '../../api/params.ts';
import { type Route, route } from '../../api/route.ts';
import type { FirewallOwner } from '../../model/firewall.ts';
import { MACROS } from '../../model/firewall-names.ts';
import { aliasRoutes } from './aliases.ts';
import { groupRoutes } from './groups.ts';
import { ipsetRoutes } from './ipsets.ts';
import { optionRoutes } from './options.ts';
import { ruleRoutes } from './rules.ts';
import { CLUSTER, GUESTS, NODE, namesFor, type Scope } from './scopes.ts';

function refsOf(owner: FirewallOwner | undefined, scope: string): { type: string }[] {
  const { firewallIpsets = [], firewallAliases = [] } = owner ?? {};
  return [
    ...firewallIpsets.map(({ name, comment }) => ({ type: 'ipset', name, ref: `+${name}`, scope, comment })),
    ...firewallAliases.map(({ name: given, comment }) => {
      const name = String(given).toLowerCase();
      return { type: 'alias', name, ref: name, scope, comment };
    }),
  ];
}

function refRoute({ path, read }: Scope): Route {
  return route({
    method: 'GET',
    path: `${path}/refs`,
    params: { type: oneOf('alias', 'ipset') },
    permission: read,
    handle(call) {
      const { cluster, guest } = namesFor(call);
      const refs = [...refsOf(cluster, 'dc'), ...refsOf(guest, 'guest')];
      return refs.filter(({ type }) => type === (call.params.type ?? type));
    },
  });
}

const macros = route({
  method: 'GET',
  path: `${CLUSTER.path}/macros`,
  permission: 'user',
  handle: () => MACROS.map((macro) => ({ macro, descr: `The ports of ${macro}` })),
});

export const firewallRoutes: Route[] = [
  ...optionRoutes,
  ...[CLUSTER, NODE, ...GUESTS].flatMap((scope) =>
    ruleRoutes({ ...scope, path: `${scope.path}/rules`, rules: (call) => scope.owner(call).firewallRules }),
  ),
  ...[CLUSTER, ...GUESTS].flatMap((scope) => [...aliasRoutes(scope), ...ipsetRoutes(scope), refRoute(scope)]),
  ...groupRoutes,
  macros,
];
