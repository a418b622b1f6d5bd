import { flag, integer, oneOf, type Params, required, text } from '../api/params.ts';
import { type Call, onCluster, onGuest, type Privilege, type Route, route } from '../api/route.ts';
import { checkUnmodified, EDITING, editSettings, givenSettings } from '../api/settings.ts';
import { fail, rejectParams } from '../errors.ts';
import { digestOf, GUEST_KINDS, type GuestConfig, type GuestKind, type SimGuest } from '../model/guest.ts';

const policy = oneOf('ACCEPT', 'REJECT', 'DROP');
const logLevel = oneOf('emerg', 'alert', 'crit', 'err', 'warning', 'notice', 'info', 'debug', 'nolog');
const POLICIES = { policy_in: policy, policy_out: policy };
const CLUSTER_OPTIONS = {
  ...POLICIES,
  enable: integer({ minimum: 0 }),
  ebtables: flag(),
  log_ratelimit: text(),
  policy_forward: oneOf('ACCEPT', 'DROP'),
};
const GUEST_OPTIONS = {
  ...POLICIES,
  ...Object.fromEntries(['enable', 'dhcp', 'ipfilter', 'macfilter', 'ndp', 'radv'].map((name) => [name, flag()])),
  log_level_in: logLevel,
  log_level_out: logLevel,
};
const RULE = {
  ...Object.fromEntries(
    ['comment', 'dest', 'dport', 'icmp-type', 'iface', 'macro', 'proto', 'source', 'sport'].map((name) => [
      name,
      text(),
    ]),
  ),
  type: required(oneOf('in', 'out', 'forward', 'group')),
  action: required(text({ maxLength: 20 })),
  enable: integer({ minimum: 0 }),
  log: logLevel,
};
const position = { pos: integer({ minimum: 0 }), digest: EDITING.digest };

function optionRoutes(
  path: string,
  keys: Params,
  [read, write]: [Privilege, Privilege],
  of: (call: Call) => GuestConfig,
): Route[] {
  return [
    route({ method: 'GET', path, permission: read, handle: (call) => ({ ...of(call), digest: digestOf(of(call)) }) }),
    route({
      method: 'PUT',
      path,
      params: { ...keys, ...EDITING },
      permission: write,
      handle(call) {
        call.cluster.checkQuorum();
        checkUnmodified(of(call), call.params.digest);
        editSettings(of(call), keys, call.params);
      },
    }),
  ];
}

/** Firewall files go by id alone, so neither the node nor the kind in the path is checked. */
function firewallOf({ cluster, vmid }: Call): Pick<SimGuest, 'firewall' | 'firewallRules'> {
  return cluster.guests.get(vmid) ?? { firewall: {}, firewallRules: [] };
}

function guestRoutes(kind: GuestKind): Route[] {
  const path = `/nodes/{node}/${kind}/{vmid}/firewall`;
  const [read, write] = [onGuest('VM.Audit'), onGuest('VM.Config.Network')];
  return [
    ...optionRoutes(`${path}/options`, GUEST_OPTIONS, [read, write], (call) => firewallOf(call).firewall),
    route({
      method: 'GET',
      path: `${path}/rules`,
      permission: read,
      handle(call) {
        const rules = firewallOf(call).firewallRules;
        return rules.map((rule, pos) => ({ ...rule, pos, digest: digestOf(rules) }));
      },
    }),
    route({
      method: 'POST',
      path: `${path}/rules`,
      params: { ...RULE, ...position },
      permission: write,
      handle(call) {
        const rule: GuestConfig = { enable: 0, ...givenSettings(RULE, call.params) };
        if (rule.type !== 'group' && !policy.enum?.includes(call.params.action)) {
          rejectParams({ action: `unknown action '${rule.action}'` });
        }
        const port = ['dport', 'sport'].find((name) => name in rule);
        if (port && !rule.proto && !rule.macro)
          rejectParams({ proto: `missing property - '${port}' requires this property` });
        call.cluster.checkQuorum();
        // A new rule goes on top, and is off unless the request says otherwise.
        firewallOf(call).firewallRules.unshift(rule);
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/rules/{pos}`,
      params: position,
      permission: write,
      handle(call) {
        const { pos = 0, digest } = call.params;
        const rules = firewallOf(call).firewallRules;
        checkUnmodified(rules, digest);
        if (pos >= rules.length) fail(`no rule at position ${pos}`);
        call.cluster.checkQuorum();
        rules.splice(pos, 1);
      },
    }),
  ];
}

export const firewallRoutes: Route[] = [
  ...optionRoutes(
    '/cluster/firewall/options',
    CLUSTER_OPTIONS,
    [onCluster('Sys.Audit'), onCluster('Sys.Modify')],
    ({ cluster }) => cluster.firewall,
  ),
  ...GUEST_KINDS.flatMap(guestRoutes),
];
