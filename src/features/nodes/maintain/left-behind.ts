import { label } from '../../../cluster/guest.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Progress } from './progress.ts';
import type { NodeProgress } from './work.ts';

export const NOOUT_IS_SET = "Ceph's noout flag may still be set (by hand: ceph osd unset noout).";
export const GO_ON = 'Repeat the call of pve_maintain to go on from there.';

/** What is not yet as it was on a node, in sentences. */
export function leftOn(node: string, { upgrading, departure, haMode, away, toStart }: NodeProgress): string[] {
  const places = away.map(({ guest, move, left }) => `${label(guest)} ${left ? 'is' : 'may be'} on ${move.target}`);
  return [
    upgrading && `The upgrade of ${node} has not been seen to succeed, and may still be running.`,
    departure && `${node} may be rebooting, and has not been seen back.`,
    haMode &&
      `${node} may still be in HA maintenance mode (by hand: ha-manager crm-command node-maintenance disable ${node}).`,
    places.length > 0 && `Guests of ${node} have yet to come back: ${joinFirst(places, 20)}.`,
    toStart.length > 0 &&
      `Guests that ran on ${node} may be stopped: ${joinFirst(
        toStart.map(({ guest }) => label(guest)),
        20,
      )}.`,
  ].flatMap((text) => text || []);
}

export function leftBehind(progress: Progress): string[] {
  const onNodes = [...progress.nodes].flatMap(([node, each]) => leftOn(node, each));
  return progress.ownsNoout ? [...onNodes, NOOUT_IS_SET] : onNodes;
}
