import type { Clock } from '../core/clock.ts';
import { formatHost } from '../core/hosts.ts';
import { digestOf } from '../core/json.ts';
import type { ClusterSettings } from '../core/settings/index.ts';
import { type StateFolder, unlessUnusable } from '../core/state-folder.ts';
import { Client } from '../pve/client.ts';
import type { HostMemory } from '../pve/failover.ts';
import { Journal } from './journal.ts';
import type { Redactor } from './redaction.ts';

export interface GatewaySetting {
  state: StateFolder;
  clock: Clock;
  redactor: Redactor;
  /** Gets each journal record as a line. */
  echo(line: string): void;
  /** The cluster's name, where the server has several. */
  cluster?: string;
}

/** Stores the last host that worked, so that the next process, such as a shell command, does not try a dead one. */
function hostMemory(state: StateFolder, hosts: string[]): HostMemory {
  // This is computed lazily, since the first hash of a process takes milliseconds.
  const file = (): string => `hosts/${digestOf(hosts)}`;
  return {
    recall: () => unlessUnusable(() => state.read(file())),
    keep: (host) => unlessUnusable(() => state.write(file(), host)),
  };
}

/** What all callers of one cluster share: its connections and its journal. Only a `Guard` sends through it. */
export class Gateway {
  readonly hosts: string[];
  readonly journal: Journal;
  readonly client: Client;

  constructor(
    readonly settings: ClusterSettings,
    readonly surroundings: GatewaySetting,
  ) {
    const { connection } = settings;
    const { clock, redactor, state } = surroundings;
    this.hosts = connection.hosts.map(formatHost);
    this.journal = new Journal({ ...surroundings, login: connection.credentials.id, hosts: this.hosts });
    this.client = new Client(connection, clock, redactor.add.bind(redactor), hostMemory(state, this.hosts));
  }

  close(): void {
    this.client.close();
  }
}
