import { Failure } from '../core/errors.ts';
import { isRecord } from '../core/json.ts';
import { joinFirst, quote } from '../core/text.ts';
import type { ApiRequest } from '../pve/request.ts';

/** A container's `env` by name. Of two variables with one name, the later value wins, in the earlier's place. */
function byName(env: unknown): Map<string, string> {
  const variables = typeof env === 'string' ? env.split('\0').filter(Boolean) : [];
  return new Map(variables.map((variable) => [variable.replace(/=.*/s, ''), variable]));
}

function variablesIn(config: unknown): Map<string, string> {
  return byName(isRecord(config) ? config.env : undefined);
}

/** Proxmox replaces `env` whole, so a request that edits it gets the other variables of the unredacted config back. */
export function withHiddenVariables({ editsVariables, params, ...request }: ApiRequest, config: unknown): ApiRequest {
  const kept = variablesIn(config);
  const absent = editsVariables?.without.filter((name) => !kept.delete(name)) ?? [];
  if (absent.length > 0)
    throw new Failure(
      'not_found',
      `the container has no variable ${joinFirst(absent.map((name) => quote(name)))} to remove, so its settings were not changed. Names are case-sensitive.`,
    );
  // An image may bring names such as discovery.type.
  const odd = [...kept.keys()].filter((name) => !/^\w+$/.test(name));
  if (odd.length > 0)
    throw new Failure(
      'conflict',
      `Proxmox's API cannot write back the container's variable ${joinFirst(odd.map((name) => quote(name)))}, because of its name, so its settings were not changed. To drop it, add the line -NAME to env. To keep it, edit the config file on the node.`,
    );
  const env = [...new Map([...kept, ...byName(params?.env)]).values()].join('\0');
  if (!env)
    throw new Failure(
      'invalid_input',
      'that would leave the container no variable, so its settings were not changed. Unset env with pve_configure instead.',
    );
  // The digest keeps a variable that someone adds just now from being lost.
  const digest = params?.digest ?? (isRecord(config) && typeof config.digest === 'string' ? config.digest : undefined);
  return { ...request, params: { ...params, env, digest } };
}

/** Whether the unredacted config shows this edit of its variables. Proxmox trims each line of a config. */
export function showsVariables({ editsVariables, params }: ApiRequest, config: unknown): boolean {
  const stored = variablesIn(config);
  return (
    [...byName(params?.env)].every(([name, variable]) => stored.get(name)?.trimEnd() === variable.trimEnd()) &&
    !editsVariables?.without.some((name) => stored.has(name))
  );
}
