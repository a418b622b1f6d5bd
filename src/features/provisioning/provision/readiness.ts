import { isIPv4 } from 'node:net';
import * as z from 'zod';
import { type GuestSummary, label, readConfig, readGuest } from '../../../cluster/guest.ts';
import { readRankedAddresses } from '../../../cluster/guests/addresses.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { clip, joinFirst } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import { AgentRefusal, getOsInfo } from '../../../pve/api/agent.ts';
import { cidataDriveOf } from '../../../pve/cidata.ts';
import { whyIgnored } from '../../../pve/cloud-init.ts';
import { hasReason, isUnexplained, REASON_LOST } from '../../../pve/errors.ts';
import {
  agentEnabled,
  type GuestConfig,
  hasCloudInit,
  isWindows,
  macsOf,
  numbered,
} from '../../../pve/guest-config.ts';
import { AGENT_SILENT, BOOT_SECONDS, type Command, repeatableInAgent } from '../../commands/agent-exec/index.ts';
import { awaitApplication } from './application.ts';
import type { ProvisionInput } from './input.ts';
import { hostOf } from './numbering.ts';
import { withoutQuotations } from './user-data/quotations.ts';
import type { Item } from './work.ts';

/** A first boot can upgrade every package. */
const CLOUD_INIT_MINUTES = 20;
const ADDRESS_SECONDS = 120;
/** How long a guest that has an IPv6 address gets for an IPv4 lease. */
const LEASE_MS = 20_000;

/** The status is polled, since `--wait` can hang for ever, and its answer would be lost in a reboot. */
export const CLOUD_INIT_STATUS: Command = { argv: ['cloud-init', 'status'] };

/** What one wait found. `gap` says what could not be confirmed, and why. */
export const finding = z.object({
  gap: z.string().optional(),
  cloudInit: z.string().optional(),
  addresses: z.array(z.string()).optional(),
  /** Each NIC asks for DHCP, and has an IPv4 address. */
  leased: z.boolean().optional(),
});

export type Finding = z.infer<typeof finding>;

function maySoonAnswer(failure: Failure): boolean {
  return isUnexplained(failure) || hasReason(failure, AGENT_SILENT);
}

async function requireRunning(job: Job, guest: GuestSummary): Promise<void> {
  const { state } = await readGuest(job, guest);
  if (state !== 'running') throw new Failure('failed', `${label(guest)} was started, but is ${state} again.`);
}

/** An agent that cloud-init installs comes only after the first boot's upgrade. */
export async function awaitAgent(job: Job, guest: GuestSummary, isInstalledAtBoot = false): Promise<Finding> {
  if (guest.type === 'container') {
    await awaitApplication(job, guest);
    return {};
  }
  if (!agentEnabled(await readConfig(job, guest))) return { gap: 'its guest agent is not enabled.' };
  job.progress(`waiting for the guest agent of ${label(guest)}`);
  const look = async (): Promise<Finding | undefined> => {
    const os = await attempt(getOsInfo(job.api, guest));
    if (!(os instanceof Failure) || os instanceof AgentRefusal) return {};
    await requireRunning(job, guest);
    if (os.code === 'forbidden') return { gap: `its guest agent may not be asked: ${os.message}` };
    if (maySoonAnswer(os)) return undefined;
    throw os;
  };
  const seconds = isInstalledAtBoot ? CLOUD_INIT_MINUTES * 60 : BOOT_SECONDS;
  const silent = `its guest agent did not answer in ${seconds} s; qemu-guest-agent may not be installed.`;
  return (await until(job, look, { forMs: seconds * 1000 })) ?? { gap: silent };
}

async function ask(job: Job, guest: GuestSummary, command: Command): Promise<{ code?: number; said: string }> {
  // Only a call that may change things may start a command.
  job.stopIfObserving();
  const { exitCode, stdout, stderr } = await repeatableInAgent(job, guest, false, () => command);
  return { code: exitCode, said: `${stdout.toString()}${stderr.toString()}`.trim() };
}

/** What cloud-init said, without secrets, so that it may be shown and stored. */
function quoteCloudInit(job: Job<ProvisionInput>, said: string): string {
  const { user_data: userData } = job.input();
  const short = clip(job.redact(said), 800);
  return JSON.stringify(userData ? withoutQuotations(short, userData) : short);
}

/** Returns `undefined` while cloud-init is still running. */
async function judgeCloudInit(
  job: Job<ProvisionInput>,
  guest: GuestSummary,
  mayBeBooting: boolean,
): Promise<Finding | undefined> {
  const answer = await attempt(ask(job, guest, CLOUD_INIT_STATUS));
  if (answer instanceof Failure) {
    await requireRunning(job, guest);
    // A guest without cloud-init refuses the command for ever, which must not end as a cloud-init that hangs.
    if (!mayBeBooting && answer.code === 'outcome_unknown' && answer.message.includes(REASON_LOST))
      return { gap: `cloud-init was not checked, since asking it failed and ${REASON_LOST}.` };
    // Cloud-init may be rebooting the guest.
    if (answer.code === 'outcome_unknown' || answer.code === 'unreachable') return undefined;
    return { gap: `cloud-init was not checked: ${answer.message}` };
  }
  const { code, said } = answer;
  const status = code === 127 ? 'absent' : (/^status: (.+)/m.exec(said)?.[1]?.trim() ?? '');
  const isIdle = status.startsWith('not ');
  if (status.includes('running') || (isIdle && mayBeBooting)) return undefined;
  if (isIdle || status === 'absent' || status === 'disabled')
    return { cloudInit: status, gap: `cloud-init is ${status}, so it has set no host name, user, keys or address.` };
  if (status === 'done' && code === 0) return { cloudInit: 'done' };
  if (!status) return { gap: `cloud-init status gave no status, but ${quoteCloudInit(job, said)}.` };
  const long = await attempt(ask(job, guest, { argv: [...CLOUD_INIT_STATUS.argv, '--long'] }));
  const detail = quoteCloudInit(job, long instanceof Failure ? said : long.said);
  if (code !== 2) throw new Failure('failed', `cloud-init failed, saying ${detail}.`);
  job.warn(`cloud-init finished with recoverable errors in ${label(guest)}, saying ${detail}.`);
  return { cloudInit: 'degraded' };
}

export async function awaitCloudInit(
  job: Job<ProvisionInput>,
  guest: GuestSummary,
  execRefusal: string | undefined,
): Promise<Finding> {
  const config = await readConfig(job, guest);
  if (!hasCloudInit(config) && !cidataDriveOf(config)?.storage) return {};
  if (isWindows(config)) return { gap: 'Cloudbase-Init has no status to check.' };
  if (execRefusal) return { gap: `cloud-init was not checked: ${execRefusal}` };
  const began = job.clock.now();
  const quiet = { ...job, progress: () => {} };
  job.progress(`waiting for cloud-init in ${label(guest)}`);
  // Each poll is a journalled command, so it is less frequent than other polls.
  for (let pauseMs = 1000; job.clock.now() - began < CLOUD_INIT_MINUTES * 60_000; pauseMs *= 1.5) {
    const found = await judgeCloudInit(quiet, guest, job.clock.now() - began < BOOT_SECONDS * 1000);
    if (found) return found;
    await job.clock.sleep(Math.min(pauseMs, 15_000), job.signal);
  }
  throw new Failure('failed', `cloud-init has not finished after ${CLOUD_INIT_MINUTES} minutes.`);
}

/** Cloud-init also reports "done" when it has kept the template's instance, and has not read the new data. */
export async function requireInstance(job: Job, guest: GuestSummary, instanceId: string): Promise<void> {
  const { code, said } = await ask(job, guest, { argv: ['cat', '/var/lib/cloud/data/instance-id'] });
  if (code === 0 && said !== instanceId)
    throw new Failure(
      'failed',
      'cloud-init ignored user_data, since it still has that of the template. Run "cloud-init clean" in a guest before you make it a template.',
    );
}

/** The NICs that the config tells to ask for an IPv4 lease. */
function dhcpNicsOf(config: GuestConfig, hasUserData: boolean): { key: string; mac?: string }[] {
  const ipconfigs = new Map(numbered(config, 'ipconfig').filter(([key]) => hasUserData || !whyIgnored(config, key)));
  return numbered(config, 'net')
    .filter(([key, nic]) => (ipconfigs.get(key.replace('net', 'ipconfig')) ?? nic).get('ip') === 'dhcp')
    .map(([key]) => ({ key, mac: macsOf({ [key]: config[key] ?? '' })[0] }));
}

/**
 * Waits for the static addresses and for one on each NIC that uses DHCP, or else for one on any NIC: bridges inside
 * the guest cannot be reached.
 */
export async function awaitAddresses(
  job: Job,
  guest: GuestSummary,
  { statics, cidata }: Pick<Item, 'statics' | 'cidata'>,
): Promise<Finding> {
  const config = await readConfig(job, guest);
  const [macs, dhcp] = [macsOf(config), dhcpNicsOf(config, cidata !== undefined)];
  if (macs.length === 0) return { gap: 'it has no network interface.' };
  job.progress(`waiting for the address of ${label(guest)}`);
  const began = job.clock.now();
  let addresses: string[] = [];
  let waiting = dhcp;
  const missing = (): string[] => statics.filter((wanted) => !addresses.map(hostOf).includes(wanted));
  const look = async (): Promise<Finding | undefined> => {
    const found = await attempt(readRankedAddresses(job, guest, macs));
    if (!(found instanceof Failure)) {
      addresses = [...new Set(found.map(({ address }) => address))];
      const awaitsIpv4 = job.clock.now() - began < LEASE_MS;
      const served = found.filter(({ address, nic }) => nic && (isIPv4(address) || !awaitsIpv4));
      waiting = dhcp.filter(({ mac }) => !served.some(({ nic }) => nic === mac));
      const leases = dhcp.filter(({ mac }) => found.some(({ address, nic }) => nic === mac && isIPv4(address)));
      if (waiting.length === 0 && (statics.length > 0 ? missing().length === 0 : served.length > 0))
        return { addresses, leased: leases.length === macs.length };
    }
    await requireRunning(job, guest);
    if (!(found instanceof Failure) || found.code === 'unreachable' || maySoonAnswer(found)) return undefined;
    return { gap: `its addresses could not be read: ${found.message}` };
  };
  const found = await until(job, look, { forMs: ADDRESS_SECONDS * 1000 });
  const bare = joinFirst(waiting.map(({ key }) => key)) || 'its network interface';
  const lack = missing().length > 0 ? `it has not taken ${joinFirst(missing())}` : `there is no address on ${bare}`;
  return found ?? { addresses, gap: `${lack} after ${ADDRESS_SECONDS} s.` };
}
