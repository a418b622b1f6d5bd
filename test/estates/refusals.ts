import type { EstateName, SimGuest, Simulator } from '../../src/sim/index.ts';

/** Calls, as a pattern for their labels, and what their plan must say: mostly the cause of a refusal. */
type Refusals = [label: RegExp, cause: RegExp][];

const PARTICULAR: Record<EstateName, Refusals> = {
  default: [],
  homelab: [
    [/^migrate /, /is the only node|hibernated/],
    [/^drain /, /is the only node/],
    [/^(configure|resize|clone|backup|move|snapshot) 107$/, /hibernated/],
    [/^(drill|overwrite) 107$/, /no backup/],
    [/^move 150$/, /leave files \(150\) as it is/],
    [/^clone 10[35]$/, /is the host's/],
    [/^(clone|drill|overwrite) 10[25]$/, /root@pam/],
    [/^(drill|overwrite) 10[34]$/, /root@pam/],
    [/^backup 1(0[0-4]|10)$/, /retention/],
    [/^snapshot 10[35]$/, /cannot take snapshots/],
    [/^console 105$/, /no display/],
    [/^(rollback|overwrite) 150$/, /^planned.*\b103\b/s],
  ],
  enterprise: [
    [/^clone 220$/, /running VM with a TPM/],
    [/^move 402$/, /leave staging \(402\) as it is/],
    [/^clone 250$/, /LUNs/],
    [/^snapshot 2[25]0$/, /cannot take snapshots/],
    [/^migrate 230$/, /hostpci0/],
    [/^(migrate 240|drain oak)$/, /usb0/],
    [/^drain fir$/, /hostpci0/],
    [/^maintain$/, /add vmid:230,240 to stay/],
  ],
};

/** What follows from the guest's own state, on any estate. */
function causeIn(action: string, { kind, state, config, snapshots }: SimGuest, all: SimGuest[]): RegExp | undefined {
  const isAny = (...actions: string[]) => actions.includes(action);
  if (isAny('exec', 'file') && kind === 'lxc') return /node SSH is off|template/;
  if (action === 'console' && kind === 'lxc') return /container|template/;
  if (config.template && isAny('start', 'exec', 'file', 'console', 'reboot', 'snapshot', 'overwrite'))
    return /template/;
  if (isAny('exec', 'file') && !config.agent) return /agent is not enabled/;
  if (isAny('overwrite', 'destroy') && config.protection) return /protection/;
  const base = `${String(config.scsi0 ?? config.rootfs).replace(/,.*/, '')}/`;
  if (action === 'destroy' && JSON.stringify(all.map((other) => other.config)).includes(base) && config.template)
    return /linked clones use its disks/;
  if (action === 'clone' && kind === 'lxc' && state === 'running') return /running container/;
  if (action === 'rollback' && !snapshots.some(({ name }) => name === 'survey')) return /no snapshot|template/;
  if (action === 'move' && kind === 'lxc' && state === 'running') return /running|[Ss]hut it down/;
  if (action === 'move' && snapshots.length > 0) return /has the snapshots/;
  return undefined;
}

export function expectedRefusal(estate: EstateName, label: string, { guests }: Simulator, vmid: unknown) {
  const guest = guests.get(Number(vmid));
  const particular = PARTICULAR[estate].find(([pattern]) => pattern.test(label));
  return particular?.[1] ?? (guest && causeIn(label.replace(/ .*/, ''), guest, [...guests.values()]));
}
