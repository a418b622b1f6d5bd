import { integer, oneOf, type Params, required, text } from '../../api/params.ts';
import { type Call, type Route, route } from '../../api/route.ts';
import { EDITING, givenSettings } from '../../api/settings.ts';
import { fail, rejectParams } from '../../common/errors.ts';
import { formatErrors, macroNamed, NAME_PATTERN, verifyRule } from '../../model/firewall-checks.ts';
import type { GuestConfig } from '../../model/guest.ts';
import { splitList } from '../../model/property-string.ts';
import { logLevel } from './options.ts';
import { beginEdit, commentOf, namesFor, type Scope, withDigest } from './scopes.ts';

const RULE = {
  ...Object.fromEntries(['comment', 'dport', 'icmp-type', 'iface', 'proto', 'sport'].map((name) => [name, text()])),
  source: text({ maxLength: 512 }),
  dest: text({ maxLength: 512 }),
  macro: text({ maxLength: 128 }),
  type: oneOf('in', 'out', 'forward', 'group'),
  action: text({ maxLength: 20, pattern: NAME_PATTERN }),
  enable: integer({ minimum: 0 }),
  log: logLevel,
};
const POSITION = { pos: integer({ minimum: 0 }), digest: EDITING.digest };
const KEPT_OF_GROUP_RULE = ['type', 'action', 'iface'];

export interface RuleList extends Omit<Scope, 'owner'> {
  /** Those in the path, besides a node and a guest. */
  params?: Params;
  rules: (call: Call) => GuestConfig[];
}

function givenFields(params: Record<string, unknown>): GuestConfig {
  const given = givenSettings(RULE, params);
  const errors = Object.entries(formatErrors(given)).map(([key, error]): [string, string] => [
    key,
    `invalid format - ${error}\n`,
  ]);
  if (errors.length) rejectParams(Object.fromEntries(errors));
  return given;
}

function withoutFields(rule: GuestConfig, list: string | undefined): GuestConfig {
  const keys = splitList(list);
  for (const key of keys) {
    if (!Object.hasOwn(RULE, key)) rejectParams({ delete: `no such property ('${key}')` });
    if (key === 'type' || key === 'action') rejectParams({ delete: `unable to delete required property '${key}'` });
  }
  return Object.fromEntries(Object.entries(rule).filter(([key]) => !keys.includes(key)));
}

/** The rule as it is read back from its line in the file. */
function asStored({ comment, enable = 1, ...fields }: GuestConfig): GuestConfig {
  const kept = Object.entries(fields).filter(
    ([key, value]) => value !== '' && (fields.type !== 'group' || KEPT_OF_GROUP_RULE.includes(key)),
  );
  const rule = Object.fromEntries(kept);
  if (rule.macro) rule.macro = macroNamed(rule.macro) ?? rule.macro;
  return { ...rule, enable: enable ? 1 : 0, ...commentOf(comment) };
}

export function ruleRoutes({ path, env, read, write, params, rules }: RuleList): Route[] {
  const rowsOf = (call: Call): object[] =>
    rules(call).map((rule) => {
      const { faults, ipversion } = verifyRule(rule, env, namesFor(call));
      // Of several faults in one field, the first is shown.
      const errors = faults.length ? Object.fromEntries(faults.reverse()) : undefined;
      return { ...rule, ipversion: ipversion || undefined, errors };
    });
  const verified = (call: Call, rule: GuestConfig): GuestConfig => {
    const [fault] = verifyRule(rule, env, namesFor(call)).faults;
    return fault ? rejectParams(Object.fromEntries([fault])) : asStored(rule);
  };
  const ruleToEdit = (call: Call, pos: number, digest: string | undefined): GuestConfig => {
    beginEdit(call, rowsOf(call), digest);
    return rules(call)[pos] ?? fail(`no rule at position ${pos}`);
  };
  return [
    route({
      method: 'GET',
      path,
      params,
      permission: read,
      handle: (call) => withDigest(rowsOf(call)).map((row, pos) => ({ ...row, pos })),
    }),
    route({
      method: 'POST',
      path,
      params: { ...params, ...RULE, type: required(RULE.type), action: required(RULE.action), ...POSITION },
      permission: write,
      handle(call) {
        const given = givenFields(call.params);
        beginEdit(call);
        // A new rule goes on top, whatever `pos` and `digest` say, and is off unless the request enables it.
        rules(call).unshift(verified(call, { enable: 0, ...given }));
      },
    }),
    route({
      method: 'GET',
      path: `${path}/{pos}`,
      params: { ...params, pos: POSITION.pos },
      permission: read,
      handle(call) {
        const { pos = 0 } = call.params;
        return { ...(withDigest(rowsOf(call))[pos] ?? fail(`no rule at position ${pos}`)), pos: String(pos) };
      },
    }),
    route({
      method: 'PUT',
      path: `${path}/{pos}`,
      params: { ...params, ...RULE, ...EDITING, ...POSITION, moveto: integer({ minimum: 0 }) },
      permission: write,
      handle(call) {
        const { pos = 0, moveto = pos, digest } = call.params;
        const given = givenFields(call.params);
        const rule = ruleToEdit(call, pos, digest);
        const list = rules(call);
        if (moveto === pos) list[pos] = verified(call, withoutFields({ ...rule, ...given }, call.params.delete));
        else list.splice(moveto > pos ? moveto - 1 : moveto, 0, ...list.splice(pos, 1));
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{pos}`,
      params: { ...params, ...POSITION },
      permission: write,
      handle(call) {
        const { pos = 0, digest } = call.params;
        ruleToEdit(call, pos, digest);
        rules(call).splice(pos, 1);
      },
    }),
  ];
}
