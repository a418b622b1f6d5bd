import * as z from 'zod';
import { path } from '../request.ts';
import { flag, lenient, maybe, text } from '../values.ts';
import type { Reader } from './reader.ts';

const resourceRows = z.array(
  z.object({ sid: text, group: maybe(text), state: maybe(text), failback: maybe(flag), comment: lenient(text) }),
);

const ruleRows = z.array(
  z.object({
    rule: text,
    type: text,
    resources: maybe(text),
    nodes: maybe(text),
    affinity: maybe(text),
    strict: maybe(flag),
    disable: maybe(flag),
    errors: z.unknown().optional(),
  }),
);

export type HaResource = z.infer<typeof resourceRows>[number];

export type ListedHaRule = z.infer<typeof ruleRows>[number];

export function getHaResources(api: Reader): Promise<HaResource[]> {
  return api.get('/cluster/ha/resources', resourceRows);
}

/** Proxmox VE 9 has rules where 8 has groups. */
export function getHaRules(api: Reader): Promise<ListedHaRule[]> {
  return api.get('/cluster/ha/rules', ruleRows);
}

export function getHaRule(api: Reader, rule: string): Promise<{ resources?: string }> {
  return api.get(path`/cluster/ha/rules/${rule}`, z.object({ resources: maybe(text) }));
}
