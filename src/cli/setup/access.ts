import { hostname } from 'node:os';
import * as z from 'zod';
import { readVersion } from '../../cluster/version.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { formatHost } from '../../core/hosts.ts';
import { didYouMean, quote } from '../../core/text.ts';
import { connectAsAdministrator, connectToRead, type DirectConnection } from '../../guard/direct.ts';
import { ApiFailure } from '../../pve/errors.ts';
import { ADMIN_CAUTION, includesLevel, type Purpose, purposeOf, userFor } from '../../pve/levels.ts';
import { AUDIT } from '../../pve/privileges.ts';
import type { Token } from './config-file.ts';
import type { Setup } from './context.ts';
import { type Existing, planRights, readExisting, readPools, revokeLine, type Step, tokenStep } from './enrolment.ts';
import { askAdministrator, askName, askPurpose, askToken } from './questions.ts';
import { type Survey, surveyCluster } from './survey.ts';
import type { TrustedHost } from './trusted-host.ts';

const TIMEOUT_MS = 35_000;
const LOGIN_TRIES = 3;
const NO_ACCESS_NETWORK =
  'This release has no Sys.AccessNetwork, which came with 8.1.5 (libpve-access-control 8.1.2), so the token cannot download from a URL. Update Proxmox and run setup again.';

/** The token to store, and what must be done on the cluster first. */
export interface Access {
  name: string;
  survey: Survey;
  /** Absent when the stored limits should not change. */
  purpose?: Purpose;
  tokenId: string;
  /** Absent while the token is yet to be made. */
  secret?: string;
  steps: Step[];
  /** Runs the steps and returns the token's secret. */
  apply(): Promise<string>;
}

/** Connections to the one host, which are closed together. */
export class Connections {
  readonly #open: DirectConnection[] = [];

  constructor(
    private readonly setup: Setup,
    readonly contact: TrustedHost,
  ) {}

  asToken(token: Token): DirectConnection {
    const { host, trust, route } = this.contact;
    const credentials = { kind: 'token', ...token } as const;
    return this.#keep(
      connectToRead({ hosts: [host], trust, route, credentials, timeoutMs: TIMEOUT_MS }, this.setup.clock),
    );
  }

  /** Asks again after a mistyped login. A login from flags is not retried, since it would fail again. */
  async asAdministrator(triesLeft = LOGIN_TRIES): Promise<DirectConnection> {
    const { options, dialogue, clock } = this.setup;
    const person = await askAdministrator(this.setup);
    const connection = await attempt(connectAsAdministrator({ ...this.contact, timeoutMs: TIMEOUT_MS }, person, clock));
    if (!(connection instanceof Failure)) return this.#keep(connection);
    if (connection.code !== 'forbidden' || triesLeft === 1 || options.passwordFile || options.totp) throw connection;
    dialogue.warn(connection.message);
    return this.asAdministrator(triesLeft - 1);
  }

  /** Returns false only if Proxmox rejects the token, so that a network error does not make setup discard it. */
  async accepts(token: Token): Promise<boolean> {
    const outcome = await attempt(readVersion(this.asToken(token)));
    if (outcome instanceof ApiFailure && outcome.status === 401) return false;
    if (outcome instanceof Failure) throw outcome;
    return true;
  }

  close(): void {
    for (const connection of this.#open) connection.close();
  }

  #keep(connection: DirectConnection): DirectConnection {
    this.#open.push(connection);
    return connection;
  }
}

/** Uses an existing token, and changes nothing on the cluster. */
export async function withToken(
  setup: Setup,
  connections: Connections,
  token: Token,
  purpose?: Purpose,
): Promise<Access> {
  const survey = await surveyCluster(connections.asToken(token), connections.contact, setup.clock);
  const name = await askName(setup, connections.contact, survey.name);
  const { id: tokenId, secret } = token;
  return { name, survey, purpose, tokenId, secret, steps: [], apply: () => Promise.resolve(secret) };
}

/** Only a warning, since a token without Pool.Audit sees no pool. */
async function warnOfUnseenPool({ dialogue }: Setup, connection: DirectConnection, pool: string): Promise<void> {
  const pools = await readPools(connection);
  if (pools.includes(pool)) return;
  dialogue.warn(
    `The token sees no pool ${quote(pool)}, so it could change no guest. It needs the pool to exist, and ${AUDIT.pool} on it.${didYouMean(pool, pools)}`,
  );
}

export async function withGivenToken(setup: Setup, connections: Connections): Promise<Access> {
  const token = await askToken(setup);
  if (!(await connections.accepts(token))) {
    throw new Failure(
      'forbidden',
      `${formatHost(connections.contact.host)} rejected ${token.id}. Check the id and the secret, and that neither the token nor its user has expired or is disabled.`,
    );
  }
  const { level, pool } = setup.options;
  const madeFor = level || pool ? undefined : purposeOf(token.id);
  const purpose = madeFor ?? (await askPurpose(setup));
  if (purpose.pool) await warnOfUnseenPool(setup, connections.asToken(token), purpose.pool);
  return withToken(setup, connections, token, purpose);
}

export function defaultTokenName(): string {
  const computer = hostname()
    .replace(/\..*/, '')
    .replace(/[^\w-]/g, '')
    .slice(0, 30)
    .toLowerCase();
  return /^[a-z]./.test(computer) ? computer : `pc-${computer}`;
}

/** Finds a working token of this user whose secret is already stored on this computer. */
async function keptToken(
  setup: Setup,
  connections: Connections,
  name: string,
  ids: string[],
): Promise<Token | undefined> {
  const inUse = connections.contact.known?.token;
  const kept = [
    inUse && ids.includes(inUse.id) ? inUse : undefined,
    ...ids.map((id) => setup.file.keptToken(name, id)),
  ];
  const distinct = new Map(kept.flatMap((token) => (token ? [[`${token.id}=${token.secret}`, token] as const] : [])));
  for (const token of distinct.values()) if (await connections.accepts(token)) return token;
  return undefined;
}

/** A token whose secret is not stored here may be in use elsewhere, so it is never replaced. */
function freeTokenName({ options, dialogue }: Setup, userid: string, { user }: Existing): string {
  const wanted = options.tokenName ?? defaultTokenName();
  const taken = user?.tokens ?? [];
  if (!taken.includes(wanted)) return wanted;
  const id = `${userid}!${wanted}`;
  const fact = `${id} exists, and its secret is not stored here. If nothing uses it: ${revokeLine(id)}`;
  if (options.tokenName) throw new Failure('conflict', `${fact}\nOr choose another --token-name.`);
  dialogue.warn(fact);
  let count = 2;
  while (taken.includes(`${wanted}-${count}`)) count++;
  return `${wanted}-${count}`;
}

export async function withNewToken(setup: Setup, connections: Connections): Promise<Access> {
  const { options, dialogue, clock } = setup;
  const purpose = await askPurpose(setup, purposeOf(connections.contact.known?.tokenId ?? ''));
  const admin = await connections.asAdministrator();
  const survey = await surveyCluster(admin, connections.contact, clock);
  const name = await askName(setup, connections.contact, survey.name);
  const existing = await readExisting(admin, purpose, clock.now());
  const { steps, surplus } = planRights(purpose, survey.major, existing);
  const userid = userFor(purpose);
  if (purpose.level === 'admin') dialogue.warn(ADMIN_CAUTION);
  if (
    includesLevel(purpose.level, 'provision') &&
    existing.roles.get('Administrator')?.includes('Sys.AccessNetwork') === false
  )
    dialogue.warn(NO_ACCESS_NETWORK);
  if (surplus.length > 0)
    dialogue.warn(`${userid} has more than this level, which setup leaves: ${surplus.join('; ')}.`);

  const eligible = existing.user?.tokens.filter((each) => each === (options.tokenName ?? each)) ?? [];
  const kept = await keptToken(
    setup,
    connections,
    name,
    eligible.map((each) => `${userid}!${each}`),
  );
  const tokenId = kept?.id ?? `${userid}!${freeTokenName(setup, userid, existing)}`;
  if (!kept) steps.push(tokenStep(userid, tokenId.slice(userid.length + 1)));
  async function apply(): Promise<string> {
    let reply: unknown;
    for (const { line, request } of steps) {
      reply = await attempt(admin.send(request));
      if (reply instanceof Failure)
        throw new Failure(reply.code, `\`${line}\` failed: ${reply.message}\nRun setup again to go on from there.`);
    }
    return kept?.secret ?? z.object({ value: z.string() }).parse(reply).value;
  }
  return { name, survey, purpose, tokenId, secret: kept?.secret, steps, apply };
}
