import { CONFIRM_MODES, type Narrowing, type Policy } from '../policy.ts';
import { POLICY_KEYS, parseSelector, type Selector } from '../selector.ts';
import type { Source } from './source.ts';
import { list, oneOf, parseBoolean } from './values.ts';

export const POLICY_SETTINGS = ['allow_writes', 'deny', 'scope', 'protect', 'confirm', 'tools', 'ssh_enabled'] as const;

type PolicySource = Source<(typeof POLICY_SETTINGS)[number]>;

function selector(text: string): Selector {
  // A line break would act as a space, meaning "and", so a list with one guest per line would protect none.
  if (/[^\s,;]\s*\n\s*[^\s,;]/.test(text))
    throw new Error('a line break could mean "and" or "or". Put a space for "and", or ; for "or"');
  return parseSelector(text, POLICY_KEYS);
}

export function readNarrowing(source: PolicySource): Narrowing & Pick<Policy, 'writesSetting' | 'origins'> {
  const limits = {
    allowWrites: source.read('allow_writes', parseBoolean),
    writesSetting: source.name('allow_writes').replace(/^\w+/, '$&=true'),
    allowSsh: source.read('ssh_enabled', parseBoolean),
    deny: source.read('deny', (text) => list(text).map(oneOf(['exec', 'destroy', 'admin'] as const))),
    scope: source.read('scope', selector),
    protect: source.read('protect', selector),
    confirm: source.read('confirm', oneOf(CONFIRM_MODES)),
    tools: source.read('tools', (text) => [{ setting: source.name('tools'), patterns: list(text) }]),
  };
  const { allowSsh, deny, scope, protect, confirm } = limits;
  const origins = [
    allowSsh === false && { setting: source.name('ssh_enabled'), allowSsh },
    deny && { setting: source.name('deny'), deny },
    scope && { setting: source.name('scope'), scope },
    protect && { setting: source.name('protect'), protect },
    confirm && { setting: source.name('confirm'), confirm },
  ];
  return { ...limits, origins: origins.flatMap((origin) => origin || []) };
}

/** Reads a cluster's own policy. Anything that it does not enable is off. */
export function readPolicy(source: PolicySource): Policy {
  const {
    allowWrites = false,
    allowSsh = false,
    deny = [],
    confirm = 'auto',
    tools = [],
    ...rest
  } = readNarrowing(source);
  return { ...rest, allowWrites, allowSsh, deny, confirm, tools };
}
