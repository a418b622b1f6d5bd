import type { Context } from '../../../cluster/context.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import type { BuildPlan, Item } from './work.ts';

export interface GuestOrder {
  name: string;
  node: string;
  ip?: string;
  acceptId: (vmid: number) => boolean;
}

/** One guest as it would be made on one node, up to its first start. */
export interface Draft {
  guest: Item['guest'];
  recipe: BuildPlan;
  steps: PlanStep[];
  /** Its config once it is set up. */
  config: GuestConfig;
  /** The most that its disks can come to take, by storage. */
  space: Map<string, number>;
}

/** What guests are made from: a template or an image. */
export interface Origin {
  type: GuestAddress['type'];
  /** The node on which a guest is quickest to make, if there is one. */
  home?: string;
  /** It is a template that was itself set up from user data. */
  hadUserData?: boolean;
  draft(context: Context, order: GuestOrder): Promise<Draft>;
}
