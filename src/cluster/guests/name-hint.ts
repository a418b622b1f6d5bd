import { didYouMean } from '../../core/text.ts';

/** What may be meant by a name that no guest has. `all`, a range or a stray `*` never selects guests without its key. */
export function hintForName(reference: string, names: readonly string[]): string {
  const several = ' Where a tool takes several guests, write';
  if (/^(all|any|every(thing)?)$/i.test(reference))
    return `${several} a selector: name:* for all of them, or a narrower one such as state:running or tag:web.`;
  if (/^\d+-\d+$/.test(reference)) return `${several} vmid:${reference}.`;
  if (/^[\w.*?-]+$/.test(reference) && /[*?]/.test(reference)) return `${several} name:${reference}.`;
  return didYouMean(reference, names);
}
