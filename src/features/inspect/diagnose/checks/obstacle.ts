import type { ListedGuest } from '../../../../cluster/inventory.ts';
import type { GuestConfig } from '../../../../pve/guest-config.ts';
import type { Target } from './check.ts';
import type { ToolCall } from './finding.ts';

/** Something that keeps a guest from starting. */
export interface Obstacle {
  seen: string;
  /** A call that removes the obstacle and loses no data. */
  fix?: ToolCall;
  remedy?: string;
}

export interface Start {
  target: Target;
  guest: ListedGuest;
  /** The config that it would start with. */
  config: GuestConfig;
}
