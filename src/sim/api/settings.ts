import { fail } from '../common/errors.ts';
import { digestOf, type GuestConfig } from '../model/guest.ts';
import { splitList } from '../model/property-string.ts';
import { type Params, text } from './params.ts';

/** The parameters with which most settings are edited. */
export const EDITING = { delete: text({ format: 'pve-configid-list' }), digest: text({ maxLength: 64 }) };

/** The request's values for `keys`, in the form that a config file holds. */
export function givenSettings(keys: Params, params: Record<string, unknown>): GuestConfig {
  const given = Object.entries(params).filter(([key, value]) => Object.hasOwn(keys, key) && value !== undefined);
  return Object.fromEntries(given.map(([key, value]) => [key, typeof value === 'string' ? value : Number(value)]));
}

export function checkUnmodified(current: unknown, digest: unknown): void {
  if (digest && digest !== digestOf(current)) {
    fail('detected modified configuration - file changed by other user? Try again.');
  }
}

export function editSettings(settings: GuestConfig, keys: Params, params: { delete?: string }): void {
  const deleted = splitList(params.delete);
  const unknown = deleted.find((key) => !Object.hasOwn(keys, key));
  if (unknown) fail(`no such option '${unknown}'`);
  for (const key of deleted) delete settings[key];
  Object.assign(settings, givenSettings(keys, params));
}
