import {
  createRemoteJWKSet,
  customFetch,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  type JWTVerifyOptions,
  jwtVerify,
} from 'jose';
import * as z from 'zod';
import { messageOf, systemCode } from '../../core/errors.ts';
import { isRecord, parseJson } from '../../core/json.ts';
import { isPrivateChannel, type OAuthSettings } from '../../core/settings/http.ts';
import { quote } from '../../core/text.ts';
import { Refusal } from './refusal.ts';

/**
 * Only public-key algorithms are accepted.
 * With a shared-secret one, anyone could sign with the issuer's public key.
 */
const ALGORITHMS = [
  ...['RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  'EdDSA',
  'Ed25519',
];
const CLOCK_SKEW_S = 5;
const FETCH_MS = 5000;
/**
 * The pause after a failed fetch, so that callers neither wait on a dead issuer nor overload one that is recovering.
 */
const RETRY_AFTER_MS = 2000;

const metadata = z.object({ issuer: z.string(), jwks_uri: z.url() });

/** The authorization server whose access tokens are accepted. It is first contacted when one arrives. */
export class Issuer {
  #keys?: Promise<JWTVerifyGetKey>;
  #failed?: { at: number; error: Error };

  constructor(
    private readonly settings: OAuthSettings,
    private readonly audience: string,
  ) {}

  async verify(token: string): Promise<{ subject: string; groups: string[] }> {
    const { issuer, groupsClaim } = this.settings;
    const { audience } = this;
    let claims: JWTPayload;
    try {
      const checks = {
        issuer,
        audience,
        algorithms: ALGORITHMS,
        requiredClaims: ['exp'],
        clockTolerance: CLOCK_SKEW_S,
      };
      claims = await verifyWithAnyKey(token, this.#keyFor, checks);
    } catch (error) {
      throw error instanceof Refusal ? error : new Refusal('bad_token', faultOf(error, issuer, audience));
    }
    if (typeof claims.sub !== 'string' || !claims.sub) throw new Refusal('bad_token', 'The token names no subject.');
    // A claim's own name can hold dots, as a URL does.
    const groups =
      claims[groupsClaim] ??
      groupsClaim.split('.').reduce<unknown>((part, key) => (isRecord(part) ? part[key] : undefined), claims);
    return { subject: claims.sub, groups: [groups].flat().filter((group) => typeof group === 'string') };
  }

  /** Failing to fetch the keys does not make the token invalid. A 401 would make the user log in again for nothing. */
  readonly #keyFor: JWTVerifyGetKey = async (header, token) => {
    try {
      this.#keys ??= this.#discover().catch((error: unknown) => {
        this.#keys = undefined;
        throw error;
      });
      return await (await this.#keys)(header, token);
    } catch (error) {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      throw new Refusal(
        'issuer_down',
        `The token cannot be checked, since the keys of ${this.settings.issuer} cannot be had: ${messageOf(error)}.`,
      );
    }
  };

  async #discover(): Promise<JWTVerifyGetKey> {
    const { issuer } = this.settings;
    const { origin, pathname } = new URL(issuer);
    const path = pathname.replace(/\/$/, '');
    const places = [
      `${origin}${path}/.well-known/openid-configuration`,
      `${origin}/.well-known/oauth-authorization-server${path}`,
    ];
    const keys = await this.#resting(async () => {
      for (const place of places) {
        const response = await fetch(place, { redirect: 'manual', signal: AbortSignal.timeout(FETCH_MS) });
        const found = metadata.safeParse(parseJson(await response.text())).data;
        if (!found) continue;
        if (found.issuer !== issuer)
          throw new Error(`it calls itself ${quote(found.issuer)}, and PVE_OAUTH_ISSUER must be exactly that`);
        if (!isPrivateChannel(new URL(found.jwks_uri))) throw new Error('its jwks_uri is not https');
        return new URL(found.jwks_uri);
      }
      throw new Error(`there is no metadata at ${places.join(' or ')}`);
    });
    const fetchKeys = async (url: string, options: RequestInit): Promise<Response> => {
      const response = await fetch(url, options);
      if (!response.ok) throw new Error(`${url} answered ${response.status}`);
      return response;
    };
    return createRemoteJWKSet(keys, {
      timeoutDuration: FETCH_MS,
      [customFetch]: (url, options) => this.#resting(() => fetchKeys(url, options)),
    });
  }

  async #resting<T>(ask: () => Promise<T>): Promise<T> {
    if (this.#failed && Date.now() - this.#failed.at < RETRY_AFTER_MS) throw this.#failed.error;
    try {
      return await ask();
    } catch (error) {
      // fetch's own message is only "fetch failed". The reason is in `cause`.
      const cause = (error instanceof Error && error.cause) || error;
      this.#failed = { at: Date.now(), error: new Error(messageOf(cause) || systemCode(cause)) };
      throw this.#failed.error;
    }
  }
}

/** A token without `kid` can fit several of the issuer's keys, and each is then tried. */
async function verifyWithAnyKey(token: string, keyFor: JWTVerifyGetKey, checks: JWTVerifyOptions): Promise<JWTPayload> {
  try {
    return (await jwtVerify(token, keyFor, checks)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    for await (const key of error) {
      try {
        return (await jwtVerify(token, key, checks)).payload;
      } catch (fault) {
        if (!(fault instanceof errors.JWSSignatureVerificationFailed)) throw fault;
      }
    }
    throw error;
  }
}

/** Describes the error in our own words, since the library's message can quote the token. */
function faultOf(error: unknown, issuer: string, audience: string): string {
  if (error instanceof errors.JWTExpired) return 'The token has expired.';
  if (!(error instanceof errors.JWTClaimValidationFailed))
    return `That token is not known here, nor is it a JWT signed by ${issuer}.`;
  if (error.claim === 'aud') return `The token is for another service: its audience must include ${audience}.`;
  if (error.claim === 'iss') return `The token's issuer must be ${issuer}.`;
  return `The token's ${error.claim} claim is missing or not acceptable.`;
}
