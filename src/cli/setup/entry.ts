import { formatHost } from '../../core/hosts.ts';
import { purposeOf } from '../../pve/levels.ts';
import type { Access } from './access.ts';
import type { Setup } from './context.ts';
import type { Edits } from './toml-edit.ts';
import type { TrustedHost } from './trusted-host.ts';

function oneOrList(items: string[]): string | string[] | undefined {
  return items.length > 1 ? items : items[0];
}

function scopeOf(pool: string | undefined): string | undefined {
  return pool && `pool:${pool}`;
}

/** Replaces only a scope that setup wrote. One that the user wrote is a deliberate limit. */
function policyEdits({ dialogue, file }: Setup, { name, purpose }: Access): Edits {
  if (!purpose) return {};
  const writes = { allow_writes: purpose.level !== 'read' };
  const stored = file.clusters().find((cluster) => cluster.name === name);
  const scope = scopeOf(purpose.pool);
  const ours = [undefined, scope, scopeOf(purposeOf(stored?.tokenId ?? '')?.pool)];
  if (ours.includes(stored?.scope)) return { ...writes, scope };
  dialogue.warn(`The scope ${JSON.stringify(stored?.scope)} stays in the config file, and still limits changes.`);
  return writes;
}

/** Whether the entry already uses this token, wherever the secret is stored. */
export function isInUse({ known }: TrustedHost, { tokenId, secret }: Access): boolean {
  return known?.token?.id === tokenId && known.token.secret === secret;
}

/** What changes in the cluster's entry in the config file. */
export function entryEdits(setup: Setup, contact: TrustedHost, access: Access): Edits {
  const { name, survey, tokenId } = access;
  const otherLogins = { token_secret: undefined, username: undefined, password: undefined, password_file: undefined };
  return {
    host: oneOrList(survey.hosts.map(formatHost)),
    fingerprint: oneOrList(survey.pins),
    ...(contact.trust.kind !== 'ca' && { verify_ssl: undefined }),
    ...(!isInUse(contact, access) && {
      ...otherLogins,
      token_id: tokenId,
      token_secret_file: setup.file.secretFile(name, tokenId),
    }),
    ...policyEdits(setup, access),
  };
}
