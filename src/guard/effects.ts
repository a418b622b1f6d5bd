import type { ApiRequest } from '../pve/request.ts';

export const EFFECTS = ['read', 'write', 'exec', 'destroy', 'admin'] as const;

export type Effect = (typeof EFFECTS)[number];

const GUEST = '/nodes/[^/]+/(qemu|lxc)/\\d+';

const RULES: [RegExp, Effect][] = [
  [new RegExp(`^(POST ${GUEST}/agent/exec|GET ${GUEST}/agent/(exec-status|file-read))$`), 'exec'],
  [new RegExp(`^POST ${GUEST}/(clone|migrate|status/\\w+)$`), 'write'],
  [/^GET /, 'read'],
];

/** What a request can do. One that is not recognised can do anything. */
export function effectsOf({ method, path }: ApiRequest): readonly Effect[] {
  const effect = RULES.find(([pattern]) => pattern.test(`${method} ${path}`))?.[1];
  return effect ? [effect] : EFFECTS;
}
