import * as z from 'zod';
import { inProxmoxForm } from '../../../cluster/guests/typed-settings.ts';
import { plainText } from '../../../core/amounts.ts';
import { Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { asText } from '../../../pve/values.ts';

const NAMES = ['linux', 'windows11', 'windows-server', 'other'] as const;

export type Os = (typeof NAMES)[number];

/** Proxmox has one type for Windows 11, Server 2022 and Server 2025. */
const OSTYPES: Record<Os, string> = { linux: 'l26', windows11: 'win11', 'windows-server': 'win11', other: 'other' };

/** These match a name in lower case, without its separators. */
const SPELLINGS: [RegExp, Os][] = [
  [/^(microsoft|ms)?(w|win|windows)11/, 'windows11'],
  [/^(microsoft|ms)?(win|windows)(server$|(server)?(20|2k)2[25])/, 'windows-server'],
  [
    /linux|^(l26$|ubuntu|debian|fedora|centos|rhel|redhat|rocky|alma|arch|alpine|(open)?suse|sles|nixos|mint|kali)/,
    'linux',
  ],
  [/^other$|bsd|^(opnsense|pfsense)/, 'other'],
];

function respell(typed: unknown): unknown {
  if (typeof typed !== 'string') return typed;
  const name = plainText(typed)
    .toLowerCase()
    .replace(/[\s_.-]+/g, '');
  return SPELLINGS.find(([spelling]) => spelling.test(name))?.[1] ?? typed;
}

function whyUnknown({ input }: { input: unknown }): string {
  const older = /^\W*(microsoft|w)/i.test(String(input))
    ? '. For an older Windows, give one of the two with config.ostype, such as win10 for 10, 2016 and 2019'
    : '';
  return `must be one of ${NAMES.join(', ')}, not ${quote(input)}${older}`;
}

export const osParameter = z.preprocess(respell, z.enum(NAMES, { error: whyUnknown }));

interface Request {
  type: GuestAddress['type'];
  os?: Os;
  config?: Record<string, string | number | boolean>;
}

function familyOf(ostype: string): string {
  return /^[wl]/.exec(ostype)?.[0] ?? 'other';
}

/** The VM's `ostype`, if the call says anything about it. `config` may name another version of the same system. */
export function ostypeOf({ type, os, config = {} }: Request): string | undefined {
  if (type === 'container') {
    if (!os || os === 'linux') return undefined;
    throw new Failure('invalid_input', `a container runs only Linux. For os ${os}, give type vm.`);
  }
  const given = inProxmoxForm('ostype', asText(config.ostype));
  if (os && given && familyOf(given) !== familyOf(OSTYPES[os]))
    throw new Failure('invalid_input', `os ${os} and config.ostype ${quote(given)} disagree. Give only one of them.`);
  return given || (os && OSTYPES[os]);
}
