import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import type { Reader } from '../pve/api/reader.ts';
import { type GuestAddress, guestPath } from '../pve/request.ts';
import { flag, maybe, splitList, text } from '../pve/values.ts';

const resourceRows = z.array(z.object({ sid: text, group: maybe(text), state: maybe(text), failback: maybe(flag) }));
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
const preconditions = z.object({ 'dependent-ha-resources': z.array(text) });

export type HaResource = z.infer<typeof resourceRows>[number];
export type HaRule = z.infer<typeof ruleRows>[number] & { vmids: number[] };

/** From `vm:120`. */
export function vmidOfResource(sid: string): number {
  return Number(sid.split(':').at(-1));
}

/** HA's resources and rules, read at most once. Make a new one for each look at the cluster. */
export class HaAffinity {
  #resources?: Promise<Map<number, HaResource>>;
  #rules?: Promise<HaRule[]>;

  constructor(private readonly reader: Reader) {}

  /** The guests that HA manages. */
  resources(): Promise<Map<number, HaResource>> {
    this.#resources ??= this.reader
      .get('/cluster/ha/resources', resourceRows)
      .then(
        (rows) => new Map(rows.filter(({ state }) => state !== 'ignored').map((row) => [vmidOfResource(row.sid), row])),
      );
    return this.#resources;
  }

  /** The rules in force. Proxmox VE 8 has none. */
  rules(): Promise<HaRule[]> {
    this.#rules ??= this.#readRules();
    return this.#rules;
  }

  /** The other guests that HA keeps on one node with this one while it manages it, or why that is unknown. */
  async keptWith(guest: GuestAddress): Promise<number[] | Failure> {
    const byRules = await attempt(this.#byRules(guest.vmid));
    if (!(byRules instanceof Failure)) return byRules;
    if (byRules.code !== 'forbidden') throw byRules;
    // Proxmox tells this to whoever may migrate the guest.
    const verdict = await attempt(this.reader.get(guestPath(guest, '/migrate'), preconditions));
    return verdict instanceof Failure ? byRules : verdict['dependent-ha-resources'].map(vmidOfResource);
  }

  async #readRules(): Promise<HaRule[]> {
    const { version } = await this.reader.get('/version', z.object({ version: text }));
    const rows = Number.parseInt(version, 10) >= 9 ? await this.reader.get('/cluster/ha/rules', ruleRows) : [];
    // HA drops the rules that contradict others, and lists them with `errors`.
    return rows
      .filter(({ disable, errors }) => !disable && !errors)
      .map((row) => ({ ...row, vmids: splitList(row.resources).map(vmidOfResource) }));
  }

  /** Rules that share a guest act as one, even if HA ignores that guest. */
  async #byRules(vmid: number): Promise<number[]> {
    const positive = (await this.rules()).filter(({ affinity }) => affinity === 'positive');
    const found = new Set([vmid]);
    for (const member of found)
      for (const other of positive.flatMap(({ vmids }) => (vmids.includes(member) ? vmids : []))) found.add(other);
    if (found.size === 1) return [];
    const managed = await this.resources();
    return [...found].filter((other) => other !== vmid && managed.has(other)).sort((a, b) => a - b);
  }
}

export function isHaManaged({ ha }: { ha?: string }): boolean {
  return ha !== undefined && ha !== 'ignored';
}
