import { flag, integer, oneOf, type Params, required, text } from '../api/params.ts';
import { type Call, onCluster, onGuest, onNode, type Privilege, type Route, route } from '../api/route.ts';
import { checkUnmodified, EDITING, editSettings, givenSettings } from '../api/settings.ts';
import { fail, rejectParams } from '../common/errors.ts';
import { digestOf, GUEST_KINDS, type GuestConfig, type SimGuest } from '../model/guest.ts';

type Firewall = Pick<SimGuest, 'firewall' | 'firewallRules'>;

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
const NODE_OPTIONS = { enable: flag(), ndp: flag(), nftables: flag(), log_level_in: logLevel, log_level_out: logLevel };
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
  type: oneOf('in', 'out', 'forward', 'group'),
  action: text({ maxLength: 20 }),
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

/** Firewall files are named by id alone, so neither the node nor the guest type in the path is checked. */
function firewallOf({ cluster, vmid }: Call): Firewall {
  return cluster.guests.get(vmid) ?? { firewall: {}, firewallRules: [] };
}

function ruleRoutes(path: string, [read, write]: [Privilege, Privilege], of: (call: Call) => GuestConfig[]): Route[] {
  const ruleAt = (call: Call<{ pos?: number; digest?: string }>): GuestConfig => {
    const { pos = 0, digest } = call.params;
    checkUnmodified(of(call), digest);
    return of(call)[pos] ?? fail(`no rule at position ${pos}`);
  };
  return [
    route({
      method: 'GET',
      path,
      permission: read,
      handle: (call) => of(call).map((rule, pos) => ({ ...rule, pos, digest: digestOf(of(call)) })),
    }),
    route({
      method: 'POST',
      path,
      params: { ...RULE, type: required(RULE.type), action: required(RULE.action), ...position },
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
        of(call).unshift(rule);
      },
    }),
    route({
      method: 'GET',
      path: `${path}/{pos}`,
      params: { pos: position.pos },
      permission: read,
      handle: (call) => ({ ...ruleAt(call), pos: call.params.pos, digest: digestOf(of(call)) }),
    }),
    route({
      method: 'PUT',
      path: `${path}/{pos}`,
      params: { ...RULE, ...EDITING, ...position, moveto: integer({ minimum: 0 }) },
      permission: write,
      handle(call) {
        const { pos = 0, moveto = pos } = call.params;
        const rule = ruleAt(call);
        call.cluster.checkQuorum();
        if (moveto === pos) return editSettings(rule, RULE, call.params);
        of(call).splice(pos, 1);
        of(call).splice(moveto > pos ? moveto - 1 : moveto, 0, rule);
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{pos}`,
      params: position,
      permission: write,
      handle(call) {
        ruleAt(call);
        call.cluster.checkQuorum();
        of(call).splice(call.params.pos ?? 0, 1);
      },
    }),
  ];
}

function firewallAt(
  path: string,
  options: Params,
  privileges: [Privilege, Privilege],
  of: (call: Call) => Firewall,
): Route[] {
  return [
    ...optionRoutes(`${path}/firewall/options`, options, privileges, (call) => of(call).firewall),
    ...ruleRoutes(`${path}/firewall/rules`, privileges, (call) => of(call).firewallRules),
  ];
}

export const firewallRoutes: Route[] = [
  ...firewallAt(
    '/cluster',
    CLUSTER_OPTIONS,
    [onCluster('Sys.Audit'), onCluster('Sys.Modify')],
    ({ cluster }) => cluster,
  ),
  ...firewallAt('/nodes/{node}', NODE_OPTIONS, [onNode('Sys.Audit'), onNode('Sys.Modify')], ({ cluster, node }) =>
    cluster.node(node),
  ),
  ...GUEST_KINDS.flatMap((kind) =>
    firewallAt(
      `/nodes/{node}/${kind}/{vmid}`,
      GUEST_OPTIONS,
      [onGuest('VM.Audit'), onGuest('VM.Config.Network')],
      firewallOf,
    ),
  ),
];
