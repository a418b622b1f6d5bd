import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import { formatHost } from '../core/hosts.ts';
import { EFFECTS, type Effect } from '../core/policy.ts';
import type { Settings } from '../core/settings.ts';
import type { StateFolder } from '../core/state-folder.ts';
import { Client } from '../pve/client.ts';
import { Bounds } from './bounds.ts';
import { Confirmations } from './confirmation.ts';
import { onlyReads } from './effects.ts';
import { Journal } from './journal.ts';
import { NodeAccess, SSH_IS_OFF } from './node-access.ts';
import { Redactor } from './redaction.ts';
import { type Api, openSession, type Pass } from './session.ts';

export interface Surroundings {
  state: StateFolder;
  clock: Clock;
  /** Gets each journal record as a line. */
  echo(line: string): void;
}

/** The only way to a cluster. */
export class Guard {
  readonly redactor = new Redactor();
  readonly journal: Journal;
  readonly confirmations: Confirmations;
  readonly hosts: string[];
  readonly #bounds: Bounds;
  readonly #client: Client;

  constructor(
    private readonly settings: Settings,
    private readonly surroundings: Surroundings,
  ) {
    const { connection, policy } = settings;
    const { state, clock } = surroundings;
    this.hosts = connection.hosts.map(formatHost);
    this.journal = new Journal({
      ...surroundings,
      redactor: this.redactor,
      login: connection.credentials.id,
      hosts: this.hosts,
    });
    this.confirmations = new Confirmations(policy.confirm, state, clock);
    this.#bounds = new Bounds(policy);
    this.#client = new Client(connection, clock, (secret) => this.redactor.add(secret));
  }

  /** Why the settings refuse these effects, if they do. */
  objection(effects: readonly Effect[], overSsh = false): string | undefined {
    const { allowWrites, deny } = this.settings.policy;
    if (onlyReads(effects)) return undefined;
    if (!allowWrites) return 'this server is read-only. Its administrator can set PVE_ALLOW_WRITES=true.';
    if (overSsh && !this.settings.ssh) return SSH_IS_OFF;
    const denied = effects.find((effect) => deny.includes(effect));
    if (denied) return `it has the effect ${denied}, which PVE_DENY forbids.`;
    const { setting } = this.#bounds;
    return setting && effects.includes('admin')
      ? `it has the effect admin, which reaches past guests, so ${setting} forbids it.`
      : undefined;
  }

  open(pass: Pass): Api {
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
        client: this.#client,
        nodes: new NodeAccess(this.settings.ssh, this.surroundings.clock),
        confirmsNodeSsh: this.settings.policy.confirm === 'human',
        journal: this.journal,
        bounds: this.#bounds,
        login: this.settings.connection.credentials.id,
        allow,
        allowance: () => ({
          policy: this.settings.policy,
          effects: EFFECTS.filter((effect) => !this.objection([effect])),
          paused: this.#paused(),
        }),
      },
      pass,
    );
  }

  close(): void {
    this.#client.close();
  }

  #paused(): boolean {
    return this.surroundings.state.age('pause') !== undefined;
  }
}
