import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { refusal } from '../../../jobs/guests/each-guest.ts';
import { migrationWork } from '../../guests/migrate/index.ts';
import { departure } from '../drain/index.ts';

export const rebootMode = z.enum(['auto', 'always', 'never']);

export interface MaintainInput {
  node: string;
  upgrade?: boolean;
  reboot?: z.infer<typeof rebootMode>;
  apart?: string[];
  stay?: string;
}

/** A guest as it was on its own node, and its way to another. */
const move = z.object({ guest: guestSummary, move: migrationWork, follows: z.number().optional() });

/** A guest that the reboot stops. */
const stayer = z.object({ guest: guestSummary, ha: z.boolean(), onboot: z.boolean(), order: z.number().optional() });

/** How far a node has come. Each part is noted before it is done, and removed once it is taken back. */
export const nodeProgress = z.object({
  /** The nodes of the call that began this. */
  run: z.array(z.string()),
  at: z.number(),
  upgrading: z.boolean().optional(),
  /** `left` is set once the guest is known to have arrived elsewhere. */
  away: z.array(move.extend({ left: z.boolean().optional() })).default([]),
  haMode: z.boolean().optional(),
  /** Set from just before the reboot is sent until the node is seen back. */
  departure: departure.optional(),
  rebootedAt: z.number().optional(),
  toStart: z.array(stayer).default([]),
  finished: z.boolean().optional(),
});

/** `hosts` have OSDs. `overSsh` is set if the node that answers our requests has no Ceph. */
const nooutAccess = z.object({ hosts: z.array(z.string()), overSsh: z.boolean() });

const rebootWork = z.object({
  leaving: z.array(move),
  staying: z.array(stayer),
  /** Stopped guests that the boot starts. */
  waking: z.array(stayer),
  /** Whether HA is expected to bring guests back. */
  failback: z.boolean(),
  haMode: z.boolean(),
  noout: nooutAccess.optional(),
  losesQuorum: z.boolean(),
});

const turn = z.object({
  node: z.string(),
  upgrade: z.boolean(),
  mode: rebootMode,
  /** A refusal here ends the run only if a reboot turns out to be needed. */
  reboot: z.union([rebootWork, refusal]).optional(),
  /** What an earlier attempt has done, and has still to take back. */
  earlier: nodeProgress.optional(),
});

export const maintainWork = z.object({
  turns: z.array(turn),
  /** Nodes that `all` covers, and that do not answer. */
  absent: z.array(z.object({ node: z.string(), why: z.string() })),
  isAlone: z.boolean(),
  /** How to clear a `noout` that an earlier attempt has set. */
  noout: nooutAccess.optional(),
});

export type Move = z.infer<typeof move>;
export type Stayer = z.infer<typeof stayer>;
export type NodeProgress = z.infer<typeof nodeProgress>;
export type NooutAccess = z.infer<typeof nooutAccess>;
export type RebootWork = z.infer<typeof rebootWork>;
export type Turn = z.infer<typeof turn>;
export type MaintainWork = z.infer<typeof maintainWork>;

export const nodeResult = z.object({
  node: z.string(),
  status: z.enum(['done', 'failed', 'skipped']),
  /** This call found nothing to do on it. */
  already: z.boolean().optional(),
  /** How many packages changed. */
  upgraded: z.int().optional(),
  kept_configs: z.array(z.string()).optional(),
  rebooted: z.boolean().optional(),
  rebooted_earlier: z.string().optional(),
  needs_reboot: z.boolean().optional(),
  brought_back: z.array(z.int()).optional(),
  /** The guests that the reboot stopped, and that run again. */
  restarted: z.array(z.int()).optional(),
  error: z.string().optional(),
  left_behind: z.array(z.string()).optional(),
});

export type NodeResult = z.infer<typeof nodeResult>;
