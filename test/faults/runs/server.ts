import { existsSync, mkdirSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { Client, InMemoryTransport } from '@modelcontextprotocol/client';
import { readSettings, withSshStandIn } from '../../../src/core/settings/index.ts';
import { serve } from '../../../src/mcp/server.ts';
import { Service } from '../../../src/service/service.ts';
import { filesIn, journalOf } from '../../support/state-files.ts';
import type { VirtualClock } from '../../support/virtual-clock.ts';
import type { Fields } from './intents.ts';
import type { Network } from './network.ts';
import type { Answer } from './round.ts';

/** How a question reaches the person: through `confirm`, or through elicitation in either era of the protocol. */
export const ASKING = ['confirm', 'elicitation', 'input required'] as const;

export interface ServerSetting {
  env: Record<string, string>;
  /** Holds the state folder, and what a killed server writes afterwards. */
  folder: string;
  asking: (typeof ASKING)[number];
  clock: VirtualClock;
  network: Network;
}

/** The server under test and its MCP client, through restarts and kills. */
export class Server {
  /** Resolves when the person has said yes. */
  person: (question: string) => Promise<void> = () => Promise.resolve();
  #client!: Client;
  #stop!: () => Promise<unknown>;
  #kills = 0;
  #journalled = 0;

  constructor(private readonly setting: ServerSetting) {
    mkdirSync(this.#stateDir, { mode: 0o700 });
  }

  get #stateDir() {
    return join(this.setting.folder, String(this.#kills));
  }

  async start() {
    const { env, clock, asking, network } = this.setting;
    const settings = withSshStandIn(readSettings({ ...env, PVE_STATE_DIR: this.#stateDir }), network.ssh);
    const service = new Service(settings, { clock, echo: () => {} });
    const [ours, theirs] = InMemoryTransport.createLinkedPair();
    const server = serve(service.dispatcher(), theirs);
    const client = new Client(
      { name: 'fault-runs', version: '0' },
      {
        capabilities: asking === 'confirm' ? undefined : { elicitation: {} },
        versionNegotiation: asking === 'input required' ? { mode: { pin: '2026-07-28' } } : undefined,
      },
    );
    if (asking !== 'confirm')
      client.setRequestHandler('elicitation/create', async ({ params }) => {
        await this.person(params.message);
        return { action: 'accept', content: { confirm: true } };
      });
    await client.connect(ours);
    this.#client = client;
    this.#stop = () => client.close().then(() => Promise.all([server.close(), service.close()]));
  }

  stop() {
    return this.#stop();
  }

  /** After this, nothing that the server does reaches the cluster or the next server's state folder. */
  async kill() {
    const { network } = this.setting;
    const old = this.#stateDir;
    this.#kills++;
    renameSync(old, this.#stateDir);
    // The heartbeat files name the test's process, which is still alive, so they are removed.
    rmSync(join(this.#stateDir, 'processes'), { recursive: true, force: true });
    network.setUnplugged(true);
    await this.#stop();
    network.setUnplugged(false);
  }

  /** Files are dated by the real clock, which the virtual one does not move. */
  ageFiles(ms: number) {
    for (const file of filesIn(this.#stateDir)) {
      const then = new Date(statSync(file).mtimeMs - ms);
      utimesSync(file, then, then);
    }
  }

  async call(name: string, args: Fields): Promise<Answer> {
    const reply = await this.#client.callTool({ name, arguments: args });
    const text = reply.content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
    return { text, data: reply.structuredContent as Answer['data'] };
  }

  /** The journal's records since this was last called. */
  newRecords(): Fields[] {
    const all = existsSync(join(this.#stateDir, 'journal')) ? journalOf(this.#stateDir) : [];
    const fresh = all.toSorted((a, b) => a.time.localeCompare(b.time)).slice(this.#journalled);
    this.#journalled = all.length;
    return fresh;
  }
}
