import { isRecord } from '../core/json.ts';
import { REDACTED } from '../core/secrets.ts';
import type { ApiRequest } from '../pve/request.ts';

/** As the first entry of a container's `env`, this stands for the variables that it has. No reply shows those. */
export const KEPT_VARIABLES = `${REDACTED}\0`;

/** Of two variables with one name, the later value wins, in the earlier's place. */
export function mergeVariables(current: string, given: string): string {
  const variables = `${current}\0${given}`.split('\0').filter(Boolean);
  return [...new Map(variables.map((variable) => [variable.split('=', 1)[0], variable])).values()].join('\0');
}

/** Proxmox replaces `env` whole, so a request that adds to it gets the hidden variables back. */
export async function withHiddenVariables(
  request: ApiRequest,
  readConfig: () => Promise<unknown>,
): Promise<ApiRequest> {
  const env = request.params?.env;
  const isEdit = request.method === 'PUT' && /^\/nodes\/[^/]+\/lxc\/\d+\/config$/.test(request.path);
  if (!isEdit || typeof env !== 'string' || !env.startsWith(KEPT_VARIABLES)) return request;
  const config = await readConfig();
  const current = isRecord(config) && typeof config.env === 'string' ? config.env : '';
  return { ...request, params: { ...request.params, env: mergeVariables(current, env.slice(KEPT_VARIABLES.length)) } };
}
