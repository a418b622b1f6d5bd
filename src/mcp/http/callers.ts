import { createHash, timingSafeEqual } from 'node:crypto';
import { type CallerSettings, type Settings, SettingsError, TOKEN_CALLER } from '../../core/settings/index.ts';
import { quote } from '../../core/text.ts';
import type { Issuer } from './issuer.ts';
import { Refusal } from './refusal.ts';

export interface Caller {
  /** The owner of sessions, handles and confirmations, and the name in the journal. */
  name: string;
  /** Absent if the caller has the server's full rights. */
  rights?: CallerSettings;
}

function sha256(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** Identifies the sender of a request by its bearer token. */
export class Callers {
  readonly #static: { hash: Buffer; caller: Caller }[];
  readonly #all: readonly CallerSettings[];
  /** True if no way to log in is configured. */
  readonly none: boolean;

  constructor({ callers, http }: Pick<Settings, 'callers' | 'http'>) {
    this.#all = callers;
    this.#static = callers.flatMap((rights) =>
      rights.tokenSha256 ? { hash: Buffer.from(rights.tokenSha256, 'hex'), caller: { name: rights.name, rights } } : [],
    );
    if (http.token) {
      const hash = sha256(http.token);
      const twin = this.#holderOf(hash);
      if (twin)
        throw new SettingsError(`PVE_HTTP_TOKEN is also the token of [callers.${twin.name}]. Give each its own`);
      this.#static.push({ hash, caller: { name: TOKEN_CALLER } });
    }
    const byOAuth = callers.find(({ subject, group }) => subject ?? group);
    if (byOAuth && !http.oauth)
      throw new SettingsError(`[callers.${byOAuth.name}] logs in by OAuth, which needs PVE_OAUTH_ISSUER`);
    if (http.oauth && !byOAuth)
      throw new SettingsError('PVE_OAUTH_ISSUER admits nobody until a [callers.NAME] has a subject or a group');
    this.none = this.#static.length === 0 && !http.oauth;
  }

  async identify(authorization = '', issuer?: Issuer): Promise<Caller> {
    const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
    if (!token) throw new Refusal('no_token', 'Send a token, as Authorization: Bearer TOKEN.');
    const holder = this.#holderOf(sha256(token));
    if (holder) return holder;
    if (!issuer) throw new Refusal('bad_token', 'That token is not known here.');

    const { subject, groups } = await issuer.verify(token);
    const person = this.#all.find((rights) => rights.subject === subject);
    if (person) return { name: person.name, rights: person };
    const team = this.#all.find(({ group }) => group !== undefined && groups.includes(group));
    // Members share the group's rights, but each is a separate caller.
    if (team) return { name: `${team.name}:${subject}`, rights: team };
    throw new Refusal(
      'unknown_caller',
      `The token is valid, but no caller has the subject ${quote(subject)} or one of the groups ${quote(groups)}. An administrator can add one as [callers.NAME].`,
    );
  }

  /** Compares with every hash, in a time that does not depend on which one matches. */
  #holderOf(hash: Buffer): Caller | undefined {
    return this.#static.filter((known) => timingSafeEqual(known.hash, hash))[0]?.caller;
  }
}
