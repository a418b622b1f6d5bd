import { required, text } from '../../api/params.ts';
import { type Call, type Route, route } from '../../api/route.ts';
import { EDITING } from '../../api/settings.ts';
import { fail, rejectParams } from '../../common/errors.ts';
import type { SimSecurityGroup } from '../../model/firewall.ts';
import { NAME_PATTERN } from '../../model/firewall-checks.ts';
import { ruleRoutes } from './rules.ts';
import { beginEdit, CLUSTER, commentOf, sortedBy, withDigest } from './scopes.ts';

const path = `${CLUSTER.path}/groups`;
const groupName = text({ pattern: NAME_PATTERN, maxLength: 18 });
const params = { group: required(groupName) };

function named({ cluster }: Call, wanted: string): SimSecurityGroup | undefined {
  return cluster.firewallGroups.find(({ name }) => name === wanted);
}

function groupOf(call: Call): SimSecurityGroup {
  const name = String(Reflect.get(Object(call.params), 'group'));
  return named(call, name) ?? fail(`no such security group '${name}'`);
}

function rowsOf({ cluster }: Call): object[] {
  return sortedBy(cluster.firewallGroups, ({ name }) => name).map(({ name, comment }) => ({ group: name, comment }));
}

/** The rules that use a group follow its new name. */
function renameGroup({ cluster }: Call, group: SimSecurityGroup, name: string): void {
  const rules = [cluster, ...cluster.nodes.values(), ...cluster.guests.values()].flatMap((each) => each.firewallRules);
  for (const rule of rules) if (rule.type === 'group' && rule.action === group.name) rule.action = name;
  group.name = name.toLowerCase();
}

export const groupRoutes: Route[] = [
  route({ method: 'GET', path, permission: 'user', handle: (call) => withDigest(rowsOf(call)) }),
  route({
    method: 'POST',
    path,
    params: { ...params, comment: text(), rename: groupName, digest: EDITING.digest },
    permission: CLUSTER.write,
    handle(call) {
      const { group: name, rename, comment, digest } = call.params;
      beginEdit(call, rowsOf(call), rename && digest);
      if (name !== rename && named(call, name.toLowerCase())) {
        rejectParams({ group: `Security group '${name}' ${rename ? 'does already exist' : 'already exists'}` });
      }
      if (!rename) {
        call.cluster.firewallGroups.push({ name: name.toLowerCase(), ...commentOf(comment), rules: [] });
        return;
      }
      const group = named(call, rename) ?? rejectParams({ group: `Security group '${rename}' does not exist` });
      if (comment !== undefined) group.comment = commentOf(comment).comment;
      renameGroup(call, group, name);
    },
  }),
  route({
    method: 'DELETE',
    path: `${path}/{group}`,
    params,
    permission: CLUSTER.write,
    handle(call) {
      beginEdit(call);
      const group = groupOf(call);
      if (group.rules.length) fail(`Security group '${group.name}' is not empty`);
      call.cluster.firewallGroups.splice(call.cluster.firewallGroups.indexOf(group), 1);
    },
  }),
  ...ruleRoutes({ ...CLUSTER, path: `${path}/{group}`, env: 'group', params, rules: (call) => groupOf(call).rules }),
];
