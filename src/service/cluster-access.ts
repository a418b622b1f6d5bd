import type { Uploads } from '../core/local-file.ts';
import { type Narrowing, narrow, type Policy } from '../core/policy.ts';
import type { ClusterSettings } from '../core/settings/index.ts';
import { objectionTo } from '../guard/objection.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';
import { chosenNames } from './offer.ts';

/** One cluster under one policy, and the tools that the policy allows there. */
export class ClusterAccess {
  readonly name: string;
  readonly policy: Policy;
  readonly ignore: ClusterSettings['ignore'];
  readonly #hasSsh: boolean;
  readonly #choices: { setting: string; names: Set<string> }[];

  constructor(
    settings: ClusterSettings,
    narrowing: Narrowing,
    readonly uploads?: Uploads,
  ) {
    this.name = settings.name;
    this.policy = narrow(settings.policy, narrowing);
    this.ignore = settings.ignore;
    this.#hasSsh = this.policy.allowSsh && settings.ssh !== undefined;
    this.#choices = this.policy.tools.map((choice) => ({ setting: choice.setting, names: chosenNames(choice) }));
  }

  /** Why this form of a tool is not offered, if it is not. */
  objection({ name, effects, overSsh, readsFiles }: ToolEntry): string | undefined {
    const excluding = this.#choices.find(({ names }) => !names.has(name));
    return (
      objectionTo(effects, this.policy, overSsh && !this.#hasSsh) ??
      (readsFiles && !this.uploads
        ? 'it has no folder to read. Its administrator can set PVE_UPLOAD_DIR.'
        : undefined) ??
      (excluding && `${excluding.setting} leaves it out.`)
    );
  }

  offers(name: string): boolean {
    return ENTRIES.some((tool) => tool.name === name && !this.objection(tool));
  }
}
