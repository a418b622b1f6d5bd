import { nearest, quote } from '../text.ts';
import { KEYS } from './keys.ts';
import { POLICY_SETTINGS } from './policy.ts';
import { type Environment, SettingsError } from './source.ts';

const VARIABLES = ['config', ...KEYS.top, ...KEYS.clusters];

/** Ignoring a misspelling of one of these could allow more than was intended. */
const LIMITING: readonly string[] = ['config', ...POLICY_SETTINGS];

/** Words that show which setting was meant, however the rest is spelt. */
const KEYWORDS: [RegExp, string][] = [
  [/read_?only|writ(e|able)/, 'allow_writes'],
  [/den(y|ied)/, 'deny'],
  [/scope/, 'scope'],
  [/protect/, 'protect'],
  [/confirm/, 'confirm'],
  [/tool/, 'tools'],
  [/upload/, 'upload_dir'],
  [/ignor/, 'ignore'],
  [/^(mcp_)?config/, 'config'],
  [/^(enable|disable|allow|no)?_?ssh_?(enabled?|disabled?)?$/, 'ssh_enabled'],
];

/** Throws for a variable that looks like a misspelt policy setting, and returns warnings for other misspellings. */
export function checkSpelling(env: Environment): string[] {
  return Object.entries(env).flatMap(([name, value]) => {
    const key = /^\s*pve[_-](.*)$/is.exec(name)?.[1]?.toLowerCase();
    if (key === undefined || !value?.trim()) return [];
    // Variable names are case-insensitive on Windows.
    const spelt = process.platform === 'win32' ? name.toUpperCase() : name;
    if (VARIABLES.includes(key) && spelt === `PVE_${key.toUpperCase()}`) return [];
    const meant = nearest(key.trim(), VARIABLES) ?? KEYWORDS.find(([word]) => word.test(key))?.[1];
    if (!meant) return [];
    const message = `${quote(name)} is not a setting. Did you mean PVE_${meant.toUpperCase()}?`;
    if (LIMITING.includes(meant)) throw new SettingsError(`${message} Correct or unset it: a limit is never ignored`);
    return message;
  });
}
