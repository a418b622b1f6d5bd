import { Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import { macsOf } from '../../../pve/guest-config.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { asText, splitList } from '../../../pve/values.ts';
import { type Command, parseScript } from '../../commands/agent-exec/index.ts';
import { type CreateInput, type GivenConfig, refuseNonSetting, sizeOf } from '../create-guest/index.ts';
import { entriesOf, isSix } from './numbering.ts';

export interface ProvisionInput extends Omit<CreateInput, 'type' | 'image' | 'os' | 'newid' | 'start'> {
  from: string;
  count?: number;
  ip?: string;
  gateway?: string;
  user?: string;
  ssh_keys?: string[];
  tags?: string[];
  user_data?: string;
  run?: string;
  keep_on_failure?: boolean;
}

const PUBLIC_KEY = /(^|\s)(ssh|ecdsa|sk)-\S+ AAAA[\w+/]+=*(\s|$)/;

export function asTexts(config: GivenConfig): Record<string, string> {
  return Object.fromEntries(Object.entries(config).map(([key, value]) => [key, asText(value)]));
}

function keysOf({ ssh_keys = [] }: ProvisionInput): string[] {
  return ssh_keys.flatMap((key) => key.trim().split('\n')).flatMap((line) => line.trim() || []);
}

export function tagsOf({ tags = [], config = {} }: ProvisionInput): string[] {
  const given = [...tags, asText(config.tags)].flatMap((list) => splitList(list));
  return [...new Map(given.map((tag) => [tag.toLowerCase(), tag])).values()];
}

/** `run` goes to `sh`, unless its `#!` line names another shell. */
export function scriptOf({ run = '' }: ProvisionInput): Command {
  const { shell, script } = parseScript(run, 'sh', 'run');
  return { argv: [...shell, '-c', script] };
}

/** Refuses the input that is invalid for both templates and images. */
export function checkInput(input: ProvisionInput): void {
  const { config = {}, count = 1 } = input;
  for (const key of Object.keys(config)) refuseNonSetting(key);
  sizeOf('memory', input.memory);
  scriptOf(input);
  // The refused text is not quoted, since it may be a private key.
  if (!keysOf(input).every((key) => PUBLIC_KEY.test(key)))
    throw new Failure('invalid_input', 'each of ssh_keys must be a public key, as in "ssh-ed25519 AAAA… comment".');
  const odd = tagsOf(input).find((tag) => !/^\w[\w+.-]*$/.test(tag));
  if (odd) throw new Failure('invalid_input', `the tag ${quote(odd)} must be of letters, digits and inner _ + . -`);
  if (count > 1 && macsOf(asTexts(config)).length > 0)
    throw new Failure('conflict', 'config would give every guest the same MAC address. Leave it out.');
}

/** What one guest is to be given, in Proxmox's keys. Property strings hold only the parts to merge in. */
export function settingsFor(input: ProvisionInput, type: GuestAddress['type'], ip: string | undefined): GivenConfig {
  const { cores, memory, bridge, vlan, gateway, user } = input;
  const properties = (key: string, list?: string): string[] =>
    entriesOf(list).map((entry) => `${key}${isSix(entry) ? '6' : ''}=${entry}`);
  const address = [...properties('ip', ip), ...properties('gw', gateway)];
  const link = [bridge && `bridge=${bridge}`, vlan && `tag=${vlan}`];
  const settings = new Map(Object.entries(input.config ?? {}));
  settings.delete('tags');
  for (const [key, value] of Object.entries({ cores, memory, ciuser: user, sshkeys: keysOf(input).join('\n') })) {
    if (value && settings.has(key))
      throw new Failure('invalid_input', `${key} is given twice, as a parameter and in config. Give it once.`);
    if (value) settings.set(key, value);
  }
  const parts: Record<string, unknown[]> =
    type === 'vm' ? { net0: link, ipconfig0: address } : { net0: [...link, ...address] };
  for (const [key, ours] of Object.entries(parts))
    if (ours.some(Boolean)) settings.set(key, [settings.get(key), ...ours].filter(Boolean).join(','));
  return Object.fromEntries(settings);
}
