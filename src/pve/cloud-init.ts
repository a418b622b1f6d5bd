import { type GuestConfig, hasCloudInit, isWindows } from './guest-config.ts';
import { parseProperties } from './property-string.ts';

export const CLOUD_INIT_KEY = /^(ci(user|password|custom|type|upgrade)|sshkeys|ipconfig\d+|nameserver|searchdomain)$/;

/** The part of the cloud-init data that Proxmox writes a setting into. */
function partOf(config: GuestConfig, key: string): string | undefined {
  if (/^(ipconfig\d+|nameserver|searchdomain)$/.test(key)) return 'network';
  if (/^(cipassword|sshkeys)$/.test(key) && isWindows(config) && config.citype !== 'nocloud') return 'meta';
  return /^(name|ciuser|cipassword|ciupgrade|sshkeys)$/.test(key) ? 'user' : undefined;
}

/** Why cloud-init would not pass this setting on to the VM, and what to do, if it would not. */
export function whyIgnored(config: GuestConfig, key: string): string | undefined {
  if (!hasCloudInit(config)) return 'it has no cloud-init drive. Add one, as in ide2 "STORAGE:cloudinit"';
  const part = partOf(config, key);
  // The OpenNebula format takes no snippets.
  const snippet = part && config.citype !== 'opennebula' && parseProperties(String(config.cicustom ?? '')).get(part);
  if (snippet) return `cicustom overrides it with ${snippet}. Edit that file, or drop ${part} from cicustom`;
  const nic = key.replace('ipconfig', 'net');
  return nic === key || nic in config ? undefined : `it has no ${nic}. Add that`;
}
