import { flag, integer, oneOf, type Params, text } from '../../api/params.ts';
import { type Call, type Route, route } from '../../api/route.ts';
import { EDITING, editSettings } from '../../api/settings.ts';
import { rejectParams } from '../../common/errors.ts';
import { endLapsedTrial } from '../../model/firewall.ts';
import type { GuestConfig } from '../../model/guest.ts';
import { splitList } from '../../model/property-string.ts';
import { beginEdit, CLUSTER, digestOfRows, GUESTS, NODE, type Scope } from './scopes.ts';

export const logLevel = oneOf('emerg', 'alert', 'crit', 'err', 'warning', 'notice', 'info', 'debug', 'nolog');
const policy = oneOf('ACCEPT', 'REJECT', 'DROP');
const POLICIES = { policy_in: policy, policy_out: policy };
const LOG_LEVELS = { log_level_in: logLevel, log_level_out: logLevel };

function flags(...names: string[]): Params {
  return Object.fromEntries(names.map((name) => [name, flag()]));
}

const CLUSTER_OPTIONS = {
  ...POLICIES,
  enable: integer({ minimum: 0 }),
  ebtables: flag(),
  log_ratelimit: text(),
  policy_forward: oneOf('ACCEPT', 'DROP'),
};
const NODE_OPTIONS = {
  ...LOG_LEVELS,
  ...flags('enable', 'ndp', 'nftables', 'nosmurfs', 'tcpflags', 'protection_synflood', 'nf_conntrack_allow_invalid'),
  nf_conntrack_max: integer({ minimum: 32_768 }),
};
const GUEST_OPTIONS = {
  ...POLICIES,
  ...LOG_LEVELS,
  ...flags('enable', 'dhcp', 'ipfilter', 'macfilter', 'ndp', 'radv'),
};

function routesOf(scope: Scope, keys: Params): Route[] {
  const path = `${scope.path}/options`;
  const optionsOf = (call: Call): GuestConfig => {
    endLapsedTrial(call.cluster.firewall, call.cluster.now());
    return scope.owner(call).firewall;
  };
  return [
    route({
      method: 'GET',
      path,
      permission: scope.read,
      handle: (call) => ({ ...optionsOf(call), digest: digestOfRows([optionsOf(call)]) }),
    }),
    route({
      method: 'PUT',
      path,
      params: { ...keys, ...EDITING },
      permission: scope.write,
      handle(call) {
        const options = optionsOf(call);
        beginEdit(call, [options], call.params.digest);
        const unknown = splitList(call.params.delete).find((key) => !Object.hasOwn(keys, key));
        if (unknown) rejectParams({ delete: `no such option '${unknown}'` });
        editSettings(options, keys, call.params);
        if (Number(Reflect.get(call.params, 'enable')) > 1) options.enable = Math.floor(call.cluster.now() / 1000);
      },
    }),
  ];
}

export const optionRoutes: Route[] = [
  ...routesOf(CLUSTER, CLUSTER_OPTIONS),
  ...routesOf(NODE, NODE_OPTIONS),
  ...GUESTS.flatMap((scope) => routesOf(scope, GUEST_OPTIONS)),
];
