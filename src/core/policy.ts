import type { Selector } from './selector.ts';

export const EFFECTS = ['read', 'write', 'exec', 'destroy', 'admin'] as const;

export type Effect = (typeof EFFECTS)[number];

export function onlyReads(effects: Iterable<Effect>): boolean {
  return [...effects].every((effect) => effect === 'read');
}

/** The strictest first. */
export const CONFIRM_MODES = ['human', 'auto', 'repeat', 'off'] as const;

export const CONFIRMATION_LASTS_MS = 10 * 60_000;

/** The names or globs of one `PVE_TOOLS`; a leading `-` removes. */
export interface ToolChoice {
  setting: string;
  patterns: readonly string[];
}

/** What one setting adds to a policy, so that a refusal can name it. */
export interface Origin extends Pick<Narrowing, 'allowSsh' | 'deny' | 'scope' | 'protect' | 'confirm'> {
  setting: string;
}

/** What the administrator lets a caller do on a cluster. */
export interface Policy {
  allowWrites: boolean;
  /** Names the setting that would turn writes on, for the message while they are off. */
  writesSetting: string;
  allowSsh: boolean;
  deny: readonly Effect[];
  scope?: Selector;
  protect?: Selector;
  confirm: (typeof CONFIRM_MODES)[number];
  /** A tool is offered only if every one of these choices allows it. */
  tools: readonly ToolChoice[];
  origins: readonly Origin[];
}

/** The limits from one part of the settings. What it does not mention stays as it is. */
export type Narrowing = Partial<Policy>;

function both(a: Selector, b: Selector): Selector {
  const parts = ({ text }: Selector): string[] => text.split(';').map((part) => part.trim());
  return {
    text: parts(a)
      .flatMap((first) => parts(b).map((second) => `${first} ${second}`))
      .join('; '),
    alternatives: a.alternatives.flatMap((first) => b.alternatives.map((second) => [...first, ...second])),
  };
}

function either(a: Selector, b: Selector): Selector {
  return { text: `${a.text}; ${b.text}`, alternatives: [...a.alternatives, ...b.alternatives] };
}

/** The resulting policy allows only what both arguments allow. */
export function narrow(policy: Policy, by: Narrowing): Policy {
  const { scope, protect } = policy;
  return {
    allowWrites: policy.allowWrites && by.allowWrites !== false,
    writesSetting: (by.allowWrites === false && by.writesSetting) || policy.writesSetting,
    allowSsh: policy.allowSsh && by.allowSsh !== false,
    deny: [...policy.deny, ...(by.deny ?? [])],
    scope: scope && by.scope ? both(scope, by.scope) : (scope ?? by.scope),
    protect: protect && by.protect ? either(protect, by.protect) : (protect ?? by.protect),
    confirm: CONFIRM_MODES.find((mode) => mode === policy.confirm || mode === by.confirm) ?? policy.confirm,
    tools: [...policy.tools, ...(by.tools ?? [])],
    origins: [...policy.origins, ...(by.origins ?? [])],
  };
}
