import { attempt, Failure } from '../core/errors.ts';
import { joinFirst } from '../core/text.ts';
import { missingPrivilege } from '../pve/errors.ts';
import { grantLine } from '../pve/privileges.ts';
import type { Context, Unchecked, Warning } from './context.ts';

/** Describes a failed read as a limit of the login, if Proxmox refused it for lack of a privilege. */
export function uncheckedBy(failure: Failure | undefined, what: string): Unchecked | undefined {
  const privilege = missingPrivilege(failure);
  return privilege ? { what, privilege } : undefined;
}

/** Joins a plan's warnings of checks that need an audit privilege into one, since one grant allows them all. */
export function joinUnchecked(login: string, warnings: readonly Warning[]): string[] {
  const gaps = warnings.filter(({ unchecked }) => unchecked?.privilege.endsWith('.Audit'));
  const distinct = (part: keyof Unchecked): string[] => [
    ...new Set(gaps.flatMap(({ unchecked }) => unchecked?.[part] ?? [])),
  ];
  const [privilege] = distinct('privilege');
  if (!privilege || new Set(gaps.map(({ text }) => text)).size < 2) return warnings.map(({ text }) => text);
  return [
    ...warnings.filter((warning) => !gaps.includes(warning)).map(({ text }) => text),
    `${login} lacks ${joinFirst(distinct('privilege'))}, so this was not checked: ${distinct('what').join('; ')}. To allow the checks: ${grantLine(login, '/', privilege)}`,
  ];
}

/** Collects the parts of an answer that the login may never read. They are stated once, and are not warnings. */
export class HiddenParts {
  readonly #parts = new Set<string>();

  /** Gives what was read, or nothing if a privilege is missing. Any other failure is thrown. */
  async unless<T>(what: string, read: Promise<T>): Promise<T | undefined> {
    const value = await attempt(read);
    if (!(value instanceof Failure)) return value;
    const unchecked = uncheckedBy(value, what);
    if (!unchecked) throw value;
    this.#add(unchecked);
    return undefined;
  }

  /** A context whose warnings of missing privileges are collected too. */
  within(context: Context): Context {
    return { ...context, warn: (text, unchecked) => (unchecked ? this.#add(unchecked) : context.warn(text)) };
  }

  list(): string[] | undefined {
    return this.#parts.size > 0 ? [...this.#parts].sort() : undefined;
  }

  #add({ what, privilege }: Unchecked): void {
    this.#parts.add(`${what} (needs ${privilege})`);
  }
}
