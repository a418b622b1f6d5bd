import { createHash } from 'node:crypto';
import { plainText } from '../../core/amounts.ts';
import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { getVersion } from '../../pve/api/cluster.ts';
import type { Context } from '../context.ts';

export interface OciReference {
  /** Whole, as in `docker.io/library/nginx:1.27`. */
  reference: string;
  tag: string;
  /** The name of its container template. No two references share one. */
  filename: string;
}

const HUB = 'docker.io';
const HOST = /^[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*(:\d+)?$/;
const PATH_PART = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;
/** With a hash and Proxmox's temporary suffix, this still fits a volume id. */
const LONGEST_STEM = 150;

/** Proxmox's own name is the last part of the path, so its `app_1.tar` may be `a/app:1` or `b/app:1`. Ours has the registry. */
function filenameOf(reference: string): string {
  const stem = reference.replace(/[/:]/g, '_');
  const isUnique = !/_|:.*\//.test(reference) && stem.length <= LONGEST_STEM;
  const hash = createHash('sha256').update(reference).digest('hex').slice(0, 8);
  return `${isUnique ? stem : `${stem.slice(0, LONGEST_STEM)}__${hash}`}.tar`;
}

/** Completes a reference as Docker does, or says why it is none. No message quotes a login. */
export function readOciReference(typed: string): OciReference | Failure {
  const refuse = (why: string): Failure => new Failure('invalid_input', why);
  const text = plainText(typed).replace(/^((docker|podman) pull )?((docker|oci):\/\/)?/i, '');
  if (/(^|@)sha\d+:[0-9a-f]{12}/i.test(text))
    return refuse('Proxmox pulls an OCI image only by its tag, not by a digest. Give a tag alone, as in nginx:1.27.');
  if (text.includes('@')) return refuse('Proxmox pulls only public OCI images, and takes no login. Leave it out.');
  if (text.includes('://'))
    return refuse(
      'an OCI image is named as for docker pull, as in nginx:1.27 or ghcr.io/OWNER/NAME:TAG, not by a URL.',
    );
  const [, name = '', tag = 'latest'] = /^(.{1,255}?)(?::(\w[\w.-]{0,127}))?$/.exec(text) ?? [];
  const parts = name.toLowerCase().split('/');
  const named = parts.length > 1 && /[.:]|^localhost$/.test(parts[0] ?? '') ? parts.shift() : undefined;
  const host = named?.replace(/^(index|registry-1)\.docker\.io$/, HUB) ?? HUB;
  if (!HOST.test(host) || !parts.every((part) => PATH_PART.test(part)))
    return refuse(`${quote(typed)} is not an OCI reference. Give one such as nginx:1.27 or ghcr.io/OWNER/NAME:TAG.`);
  const reference = `${host}/${host === HUB && parts.length === 1 ? 'library/' : ''}${parts.join('/')}:${tag}`;
  return { reference, tag, filename: filenameOf(reference) };
}

/** Whether a name can only be meant as an OCI reference: it has a scheme, a registry or a tag. */
export function looksLikeOci(name: string): boolean {
  const isPlain = !/[/:]/.test(name) || /^(vm|ct|qemu|lxc|vmid|id|name|tag|pool)[:/]/i.test(name);
  const isFile = /\.(iso|img|qcow2|raw|vmdk|vmx|ov[af]|tgz|tar(\.\w+)?)$/i.test(name);
  return !isPlain && !isFile && !(readOciReference(name) instanceof Failure);
}

/** Proxmox names only OCI images `.tar` by itself, but a system template may have that extension too. */
export function mayBeOciImage(volid: string): boolean {
  return /:vztmpl\/.+\.tar$/i.test(volid);
}

/** The last updates of 9.0 had a first form of the pull, which overwrote files and took no file name. */
export async function requireOciSupport({ api }: Context, node: string): Promise<void> {
  const { version } = await getVersion(api, node);
  const [major = 0, minor = 0] = version.split(/\D/).map(Number);
  if ((major - 9 || minor - 1) >= 0) return;
  throw new Failure(
    'invalid_input',
    `OCI images need Proxmox VE 9.1 or later, and ${node} runs ${version}. Upgrade it, or use a system template (pve_download with appliance), or run the image in a VM.`,
  );
}
