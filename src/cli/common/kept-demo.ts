import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import * as z from 'zod';
import { Claims } from '../../core/claims.ts';
import { systemClock } from '../../core/clock.ts';
import { Failure } from '../../core/errors.ts';
import { Heartbeat } from '../../core/heartbeat.ts';
import { digestOf, parseJson } from '../../core/json.ts';
import type { Settings } from '../../core/settings/index.ts';
import { platformStateDir } from '../../core/settings/paths.ts';
import { StateFolder } from '../../core/state-folder.ts';
import { VERSION } from '../../core/version.ts';
import type { EstateName } from '../../sim/index.ts';
import { demoSettings } from './demo-settings.ts';
import { printStderr } from './terminal.ts';

/** The hidden command of the process that holds a cluster. */
const KEEPER_COMMAND = '__keep-demo';
const CLAIM = 'cluster';
const IDLE_MS = 3_600_000;
const START_MS = 60_000;
const POLL_MS = 25;

const address = z.object({ build: z.string(), variables: z.record(z.string(), z.string()), shells: z.string() });

/** The entry file names the other files of a build by their hashes, so this changes with any of them. */
function thisBuild(): string {
  return digestOf([VERSION, readFileSync(process.argv[1] ?? '', 'utf8')]);
}

/**
 * The simulated cluster that shell commands with --demo share. A background process holds it, because its tasks go on
 * between commands. That process ends by itself once its address is removed, so nothing is ever killed by a stored pid.
 */
export class KeptDemo {
  readonly #folder: StateFolder;
  readonly #heartbeat: Heartbeat;
  readonly #claims: Claims;

  /** By default, it is kept beside the real state folder, never in it. */
  constructor(
    private readonly estate: EstateName = 'default',
    root = join(`${platformStateDir(process.env)}-demo`, estate),
  ) {
    this.#folder = new StateFolder(root);
    this.#heartbeat = new Heartbeat(this.#folder);
    this.#claims = new Claims(this.#folder, (id) => this.#isLive(id));
  }

  /** The settings that reach the cluster, if this build of pve-mcp is running one. */
  find(): Settings | undefined {
    const id = this.#claims.holder(CLAIM);
    const found = id === undefined ? undefined : this.#addressOf(id);
    if (found?.build !== thisBuild()) return undefined;
    return demoSettings(found.variables, async (call) =>
      (await import('../../sim/ssh/bridge.ts')).callShells(found.shells, call),
    );
  }

  /** Starts the cluster if it is not running. Commands that do so at once all get the same one. */
  async open(): Promise<Settings> {
    this.noteUse();
    const holder = this.#claims.holder(CLAIM);
    const running = this.find();
    if (running) return running;
    const isOutdated = holder !== undefined && this.#addressOf(holder)?.build !== thisBuild();
    if (isOutdated) this.#folder.remove(`clusters/${holder}`);
    if (isOutdated || this.#hasEnded()) {
      const why = isOutdated
        ? 'pve-mcp has changed'
        : 'the earlier one has ended, as it does after an hour without use';
      printStderr(`This is a new simulated cluster, because ${why}.`, 'dim');
    } else if (process.stderr.isTTY) {
      const reset = `pve-mcp demo --reset${this.estate === 'default' ? '' : ` --estate ${this.estate}`}`;
      printStderr(`This simulated cluster is kept until an hour passes without use, or you run: ${reset}`, 'dim');
    }
    return this.#start();
  }

  /** Forgets the cluster with its jobs and journal. Its process notices, and ends. */
  reset(): void {
    this.#folder.remove('.');
  }

  noteUse(): void {
    this.#folder.write('used', '');
  }

  /** Offers this process's cluster. `variablesFor` gets the state folder for its jobs and journal. */
  publish(variablesFor: (stateDir: string) => Record<string, string>, shells: string): void {
    const { id } = this.#heartbeat;
    const variables = variablesFor(join(this.#folder.root, 'clusters', id, 'state'));
    this.#heartbeat.announce();
    this.#folder.write(`clusters/${id}/address.json`, JSON.stringify({ build: thisBuild(), variables, shells }));
    if (this.#claims.take(CLAIM, id) !== id) return;
    for (const other of this.#folder.list('clusters'))
      if (!this.#heartbeat.isAlive(other))
        for (const kind of ['clusters', 'processes']) this.#folder.remove(`${kind}/${other}`);
  }

  /** Whether this process's cluster is the one in use. */
  isWanted(): boolean {
    return this.#claims.holder(CLAIM) === this.#heartbeat.id && (this.#folder.age('used') ?? Infinity) < IDLE_MS;
  }

  withdraw(): void {
    this.#folder.remove(`clusters/${this.#heartbeat.id}`);
    this.#heartbeat.withdraw();
  }

  /** A claim outlasts its holder, until a reset. */
  #hasEnded(): boolean {
    return this.#folder.list('claims').length > 0 && this.#claims.holder(CLAIM) === undefined;
  }

  #isLive(id: string): boolean {
    return this.#heartbeat.isAlive(id) && this.#folder.bytes(`clusters/${id}/address.json`) > 0;
  }

  #addressOf(id: string): z.infer<typeof address> | undefined {
    return address.safeParse(parseJson(this.#folder.read(`clusters/${id}/address.json`) ?? '')).data;
  }

  async #start(): Promise<Settings> {
    const { root } = this.#folder;
    // It gets none of our settings, and holds neither our pipes nor our working directory.
    const keeper = spawn(process.execPath, [process.argv[1] ?? '', KEEPER_COMMAND, this.estate, root], {
      cwd: parse(process.execPath).root,
      detached: true,
      env: {},
      stdio: 'ignore',
      windowsHide: true,
    });
    let isGone = false;
    for (const event of ['error', 'exit']) keeper.once(event, () => (isGone = true));
    keeper.unref();
    for (const deadline = Date.now() + START_MS; ; await systemClock.sleep(POLL_MS)) {
      const settings = this.find();
      if (settings) return settings;
      if (isGone || Date.now() > deadline) throw new Failure('failed', 'its background process did not start');
    }
  }
}
