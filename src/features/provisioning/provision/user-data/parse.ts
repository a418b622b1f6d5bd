import { Failure } from '../../../../core/errors.ts';
import { editDistance } from '../../../../core/text.ts';
import { type CloudConfig, parseCloudConfig } from './cloud-config.ts';

/** Proxmox's own limit for a snippet. */
const MAX_BYTES = 2 ** 20;

/** The other formats that cloud-init tells by their first line. Only cloud-init itself can say what they will set. */
const UNCHECKED: [start: RegExp, name: string][] = [
  [/^## *template: *jinja/i, 'a Jinja template'],
  [/^(content-type: *multipart\/|mime-version:|from \w+ \w{3} \w{3} )/i, 'a MIME archive'],
  [/^#cloud-config-(archive|jsonp)/, 'a cloud-config archive or patch'],
  [/^#include(-once)?\s/, 'a list of URLs'],
];

/** Common keys, by which a misspelt one is recognised. Cloud-init ignores keys that it does not know. */
const COMMON_KEYS =
  'bootcmd runcmd packages package_update package_upgrade write_files users user groups hostname timezone locale password chpasswd ssh_authorized_keys ssh_pwauth ssh_keys mounts'.split(
    ' ',
  );

export interface UserData {
  /** The text as cloud-init must get it. */
  text: string;
  /** Absent for a script, and for the formats that are passed on unchecked. */
  config?: CloudConfig;
  warnings: string[];
}

function warningsOf({ values }: CloudConfig): string[] {
  const misspelt = Object.keys(values)
    .filter((key) => key.length > 4 && key.length < 30 && !COMMON_KEYS.includes(key))
    .flatMap((key) => {
      const meant = COMMON_KEYS.find((known) => editDistance(key.replaceAll('-', '_').toLowerCase(), known) <= 1);
      return meant ? `cloud-init will ignore the key ${key} of user_data. Did you mean ${meant}?` : [];
    });
  const network = 'cloud-init ignores the key network in user data. Give ip and gateway, or ipconfigN in config.';
  return [...misspelt, ...('network' in values ? [network] : [])];
}

/** Takes user data as people paste or save it. */
export function parseUserData(given: string): UserData {
  if (Buffer.byteLength(given) > MAX_BYTES)
    throw new Failure('invalid_input', 'user_data is larger than 1 MiB. Have the guest download large files.');
  const text = given.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  const control = /(?![\t\n])[\p{Cc}\p{Cs}\ufffe\uffff]/u.exec(text);
  if (control)
    throw new Failure(
      'invalid_input',
      `user_data has a control character in line ${text.slice(0, control.index).split('\n').length}. Give it as UTF-8 text, and binary files in base64.`,
    );
  const trimmed = text.trimStart();
  if (/^#(!|cloud-boothook)/.test(trimmed)) return { text: trimmed, warnings: [] };
  const format = UNCHECKED.find(([start]) => start.test(trimmed))?.[1];
  if (format)
    return {
      text: trimmed,
      warnings: [
        `user_data is ${format}, which is passed on unchecked. If it sets hostname, user or password, that wins over this call's other parameters.`,
      ],
    };
  const config = parseCloudConfig(text);
  return { text, config, warnings: warningsOf(config) };
}
