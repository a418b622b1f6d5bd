import { Failure } from '../core/errors.ts';
import { EFFECTS, type Effect, type Policy } from '../core/policy.ts';
import type { SshSettings } from '../core/settings/index.ts';
import { Bounds } from './bounds.ts';
import { Confirmations } from './confirmation.ts';
import { Drains } from './drains.ts';
import { onlyReads } from './effects.ts';
import type { Gateway } from './gateway.ts';
import type { Journal } from './journal.ts';
import { NodeAccess, SSH_IS_OFF } from './node-access.ts';
import type { Redactor } from './redaction.ts';
import { type Api, openSession, type SessionOptions } from './session.ts';

/** Applies one policy to a cluster. Every request of a tool goes through it. */
export class Guard {
  readonly redactor: Redactor;
  readonly journal: Journal;
  readonly confirmations: Confirmations;
  readonly hosts: string[];
  /** The cluster's name, where the server has several. */
  readonly cluster?: string;
  readonly #bounds: Bounds;
  readonly #ssh?: SshSettings;

  constructor(
    private readonly gateway: Gateway,
    private readonly policy: Policy,
  ) {
    const { state, clock, redactor, cluster } = gateway.surroundings;
    this.redactor = redactor;
    this.cluster = cluster;
    this.hosts = gateway.hosts;
    this.journal = gateway.journal;
    this.confirmations = new Confirmations(policy, state, clock);
    this.#bounds = new Bounds(policy);
    this.#ssh = policy.allowSsh ? gateway.settings.ssh : undefined;
  }

  /** Why the settings refuse these effects, if they do. */
  objection(effects: readonly Effect[], overSsh = false): string | undefined {
    const { allowWrites, writesSetting, origins } = this.policy;
    if (onlyReads(effects)) return undefined;
    if (!allowWrites) return `this server is read-only. Its administrator can set ${writesSetting}.`;
    if (overSsh && !this.#ssh) {
      const refuser = origins.find(({ allowSsh }) => allowSsh === false);
      return refuser ? `node SSH is off. Its administrator can turn on ${refuser.setting}.` : SSH_IS_OFF;
    }
    for (const effect of effects) {
      const deniers = origins.filter(({ deny }) => deny?.includes(effect)).map(({ setting }) => setting);
      if (deniers.length > 0)
        return `it has the effect ${effect}, which ${deniers.join(' and ')} ${deniers.length > 1 ? 'forbid' : 'forbids'}.`;
    }
    const { setting } = this.#bounds;
    return setting && effects.includes('admin')
      ? `it has the effect admin, which reaches past guests, so ${setting} forbids it.`
      : undefined;
  }

  open(options: SessionOptions): Api {
    const allow = (given: Iterable<Effect>, what: string): void => {
      const effects = [...given];
      const paused = !onlyReads(effects) && this.#paused();
      const why =
        this.objection(effects) ??
        (paused
          ? 'changes are paused until an administrator removes the file named pause from the state folder.'
          : undefined);
      if (why) throw new Failure('denied', `refused to ${what}: ${why}`);
    };
    return openSession(
      {
        client: this.gateway.client,
        clock: this.gateway.surroundings.clock,
        nodes: new NodeAccess(this.#ssh, this.gateway.surroundings.clock),
        confirmsNodeSsh: this.policy.confirm === 'human',
        journal: this.journal,
        bounds: this.#bounds,
        drains: new Drains(this.gateway.surroundings.state, this.gateway.surroundings.clock, this.hosts),
        login: this.gateway.settings.connection.credentials.id,
        allow,
        allowance: () => ({
          policy: this.policy,
          effects: EFFECTS.filter((effect) => !this.objection([effect])),
          paused: this.#paused(),
        }),
      },
      options,
    );
  }

  #paused(): boolean {
    return this.gateway.surroundings.state.age('pause') !== undefined;
  }
}
