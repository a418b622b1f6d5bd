import { Failure } from '../../core/errors.ts';
import type { Family } from '../firewall/addresses.ts';
import { type Attachment, type End, familyOf, type GuestEnd } from './ends.ts';
import { configureNic, type TraceStep } from './steps.ts';

/** One end of a packet's way, with the attachment that it uses. */
export interface Side extends Attachment {
  end: End;
}

function powerStep({ label, guest }: GuestEnd): TraceStep {
  const { vmid, state, template } = guest;
  if (template) return { check: 'power', verdict: 'blocked', reason: `${label} is a template, which never runs` };
  if (state === 'running') return { check: 'power', verdict: 'allowed', reason: `${label} is running` };
  const action = state === 'paused' ? 'resume' : /^(stopped|hibernated)$/.test(state) ? 'start' : undefined;
  return {
    check: 'power',
    verdict: state === 'unknown' ? 'unknown' : 'blocked',
    reason: action ? `${label} is ${state}` : `${label} is in the state ${state}`,
    change: action && { tool: 'pve_power', args: { vmid: String(vmid), action }, effect: 'write', vmid },
  };
}

function linkFault({ label, guest, config }: GuestEnd, { key, device, isDown }: Attachment): TraceStep | undefined {
  if (!key) {
    const passed = Object.keys(config).find((name) => /^(hostpci\d+|usb\d+|args|lxc)$/.test(name));
    return passed
      ? { check: 'link', verdict: 'unknown', reason: `${label} has no NIC from Proxmox, but ${passed} may give it one` }
      : { check: 'link', verdict: 'blocked', reason: `${label} has no NIC` };
  }
  if (isDown) {
    const change = configureNic(guest.vmid, key, 'link_down=0');
    return { check: 'link', verdict: 'blocked', reason: `${key} of ${label} is disconnected (link_down=1)`, change };
  }
  return device ? undefined : { check: 'link', verdict: 'unknown', reason: `${key} of ${label} is on no bridge` };
}

/** Whether the end can send and receive at all. The link and the address get a step only if something is amiss. */
export function readinessSteps(side: Side, family: Family): TraceStep[] {
  const { end } = side;
  if (end.kind === 'node') return [{ check: 'power', verdict: 'allowed', reason: `${end.label} is online` }];
  if (end.kind !== 'guest') {
    if (end.doubt) return [{ check: end.kind === 'unread' ? 'power' : 'owner', verdict: 'unknown', reason: end.doubt }];
    const reason = `no guest or node is known to have ${end.label}, so it is taken to be outside the cluster`;
    return [{ check: 'owner', verdict: 'allowed', reason }];
  }
  const fault = linkFault(end, side);
  if (fault) return [powerStep(end), fault];
  const { reported } = end;
  if (reported instanceof Failure || reported.some(({ address }) => familyOf(address) === family))
    return [powerStep(end)];
  return [
    powerStep(end),
    { check: 'address', verdict: 'blocked', reason: `${end.label} reports no IPv${family} address` },
  ];
}
