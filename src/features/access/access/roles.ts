import { type AccessConfig, NO_ACCESS } from '../../../cluster/access/model.ts';
import { Failure } from '../../../core/errors.ts';
import { noSuch } from '../../../core/text.ts';
import { respell } from './holder.ts';

/** On a pool, PVEVMUser alone would leave the pool itself hidden. Anywhere but on guests, the default only looks. */
export function defaultRoles(path: string): string[] {
  if (path.startsWith('/pool/')) return ['PVEVMUser', 'PVEPoolUser'];
  return [path.startsWith('/vms/') ? 'PVEVMUser' : 'PVEAuditor'];
}

/** Reads a list of roles in any case, with or without `PVE`. */
export function findRoles({ roles }: AccessConfig, typed: string): string[] {
  const names = [...roles.keys()].sort();
  const found = typed.split(/[,;]/).flatMap((part) => {
    const word = part.replace(/\s/g, '');
    const exact = respell('role', word, names);
    if (!exact && /^admin$/i.test(word))
      throw new Failure(
        'ambiguous',
        'the role admin could mean PVEVMAdmin (guests), PVEAdmin (all but nodes and permissions) or Administrator (all). Write one of these.',
      );
    const role = exact ?? respell('role', `PVE${word}`, names);
    if (word && !role) throw new Failure('not_found', noSuch('role', part.trim(), names));
    return role ?? [];
  });
  if (found.length === 0) throw new Failure('invalid_input', 'role is empty. Name one, or leave it out.');
  return [...new Set(found)];
}

export function privilegesOf({ roles }: AccessConfig, names: readonly string[]): string[] {
  return names.includes(NO_ACCESS) ? [] : [...new Set(names.flatMap((name) => roles.get(name) ?? []))];
}
