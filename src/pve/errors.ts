import { STATUS_CODES } from 'node:http';
import * as z from 'zod';
import { type ErrorCode, Failure } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import { lacksPrivilege } from './privileges.ts';
import { type HttpReply, isGatewayError, isStockPhrase } from './reply.ts';

/** Whether a failed request may have had an effect: it was never sent, it was refused, or we cannot know. */
export type Delivery = 'unsent' | 'refused' | 'unknown';

export class ApiFailure extends Failure {
  constructor(
    code: ErrorCode,
    message: string,
    readonly delivery: Delivery,
    /** Proxmox's own words, for code that tells one refusal from another. */
    readonly reason = '',
    readonly status?: number,
  ) {
    super(code, message);
  }
}

/** The proxy gave no tunnel, so nothing has gone to Proxmox. */
export class ProxyFailure extends ApiFailure {}

export function hasReason(error: unknown, pattern: RegExp): error is ApiFailure {
  return error instanceof ApiFailure && pattern.test(error.reason);
}

const PERMISSION_CHECK = /^Permission check failed \((\/.*), ([\w.|,]+)\)/;

/** Matches the refusal of an endpoint that accepts one of several privileges. It names none of them. */
export const BARE_PERMISSION_CHECK = /^Permission check failed$/;

/** The privilege for lack of which Proxmox refused. Of several that would do, it is the first. */
export function missingPrivilege(error: unknown): string | undefined {
  return error instanceof ApiFailure ? PERMISSION_CHECK.exec(error.reason)?.[2]?.split(/[|,]/)[0] : undefined;
}

/** Proxmox refused, but its words were lost on the way. So this may be any refusal, even a harmless one. */
export function isUnexplained(error: unknown): boolean {
  return error instanceof ApiFailure && error.status === 500 && error.reason === '';
}

export const REASON_LOST = "Proxmox's reason was lost on the way";

export function mayHaveHappened(error: unknown): error is ApiFailure {
  return error instanceof ApiFailure && error.delivery === 'unknown';
}

/** Matches timeouts on file and cluster locks. They are temporary, and the refused request has changed nothing. */
export const TRANSIENT_LOCK = /can't lock file '[^']*' - got timeout|got lock request timeout/;

const ROOT_ONLY =
  'Only root@pam may do this: no token qualifies, and no role helps. Log in with PVE_USERNAME and PVE_PASSWORD.';

/** Proxmox answers most refusals with status 500, so the message decides the code. The first match wins. */
const MEANINGS: [RegExp, ErrorCode, string?][] = [
  [/only root|only allowed for root@pam/i, 'forbidden', ROOT_ONLY],
  [
    BARE_PERMISSION_CHECK,
    'forbidden',
    'The login lacks a privilege. pve_api_describe shows which ones an endpoint needs.',
  ],
  [/no quorum/, 'failed', 'Nothing can change until most nodes of the cluster are online again.'],
  [TRANSIENT_LOCK, 'conflict', 'Other work holds the lock. Try again when it has ended.'],
  [
    /(VM|CT) is locked/,
    'conflict',
    'Wait for that work to end. If none is running, the lock is stale: an administrator clears it with qm unlock or pct unlock.',
  ],
  [
    /checksum mismatch \(file change|detected modified configuration/,
    'conflict',
    'Someone changed the guest meanwhile. Look at it again, then repeat the call.',
  ],
  [/already exists|File exists|already running|already used|protection mode|still in use/, 'conflict'],
  [/^(VM|CT) \d+ (is )?not running/, 'conflict', 'Start it with pve_power.'],
  [/guest agent is not running/, 'unreachable'],
  [
    /does not exist|no such (task|cluster node)|unable to find configuration file|^Method '.*' not implemented/,
    'not_found',
  ],
  [
    /^hostname lookup '.*' failed/,
    'failed',
    'The cluster has no node of that name. It may have been renamed or removed.',
  ],
  [/for data too large/, 'invalid_input', 'The request is larger than this Proxmox accepts. Send less.'],
];

export function meaningOf(reason: string): { code: ErrorCode; advice?: string } | undefined {
  const [, code, advice] = MEANINGS.find(([words]) => words.test(reason)) ?? [];
  return code && { code, advice };
}

const errorBody = z.object({ message: z.string().optional(), errors: z.record(z.string(), z.string()).optional() });

/** Gives an empty text if the reply has no words of Proxmox's. */
function reasonOf({ status, reason, body }: HttpReply): string {
  const json = errorBody.safeParse(parseJson(body)).data;
  const phrase = isStockPhrase(reason, status) ? (json ? '' : body.slice(0, 1000)) : reason;
  const { message = phrase, errors = {} } = json ?? {};
  const details = Object.entries(errors).map(([param, why]) => `${param}: ${why.trim()}`);
  return (details.length > 0 ? details.join('; ') : message)
    .trim()
    .replace(/\s+/g, (gap) => (gap.includes('\n') ? ' ' : gap));
}

function gatewayRemedy({ status }: HttpReply): string {
  if (status === 200)
    return 'It may be a login page. Check PVE_HEADERS, and that PVE_HOST and its port lead to the API.';
  if (status < 400) return 'It redirects, as to a login page. Check PVE_HOST, and give what it wants in PVE_HEADERS.';
  if ([401, 403, 407].includes(status))
    return 'Check its access rules, and give the headers that it wants in PVE_HEADERS.';
  if (status === 413) return 'Raise its limit on the size of a request.';
  if (status === 429) return 'Wait, or raise its rate limit.';
  return status < 500 ? 'Check that it passes this path and method on.' : 'Check that it can reach the node.';
}

/**
 * A reply that is not Proxmox's. Its text is not repeated, since it may echo the request's headers. The failure has no
 * `status` or `reason` and is never `forbidden`, because callers would take those for Proxmox's verdict.
 */
export function gatewayFailure(reply: HttpReply): ApiFailure {
  const { status } = reply;
  const wasStopped = status >= 300 && status < 499;
  const answer = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  const fate = wasStopped ? 'The request did not reach Proxmox.' : 'The request may have reached Proxmox.';
  return new ApiFailure(
    'unreachable',
    `the reply (${answer}) is not Proxmox's, but that of a gateway or another server in its place. ${fate} ${gatewayRemedy(reply)}`,
    wasStopped ? 'refused' : 'unknown',
  );
}

/** Turns a reply other than 200 into one of our failures. */
export function failureOf(reply: HttpReply, requestPath: string, login: string): ApiFailure {
  if (isGatewayError(reply)) return gatewayFailure(reply);
  const { status } = reply;
  const reason = reasonOf(reply);
  const answer = `${status} ${reason}`.trim();
  const failure = (code: ErrorCode, message: string, delivery: Delivery = 'refused'): ApiFailure =>
    new ApiFailure(code, message, delivery, reason, status);

  const node = /^\/nodes\/([^/]+)/.exec(requestPath)?.[1];
  const peer = node ? `node ${node}` : 'Proxmox';
  if (status === 595)
    return failure('unreachable', `${peer} cannot be reached (${answer}). Check that it is online.`, 'unsent');
  if (status > 501) return failure('unreachable', `no answer came from ${peer} (${answer}).`, 'unknown');
  if (status === 401) {
    const settings = login.includes('!')
      ? 'PVE_TOKEN_ID and PVE_TOKEN_SECRET, and that the token has not expired'
      : 'PVE_USERNAME and PVE_PASSWORD';
    return failure('forbidden', `Proxmox rejected the login of ${login} (${reason || status}). Check ${settings}.`);
  }
  const [, aclPath, privileges] = PERMISSION_CHECK.exec(reason) ?? [];
  if (aclPath && privileges) return failure('forbidden', lacksPrivilege(login, aclPath, privileges.split(/[|,]/)));

  const byStatus = status === 400 ? 'invalid_input' : status === 403 ? 'forbidden' : 'failed';
  if (!reason) {
    const what = status === 403 ? `did not permit ${login} the request` : 'refused the request';
    return failure(
      status === 501 ? 'not_found' : byStatus,
      `Proxmox ${what} (${status}), but ${REASON_LOST}. Older releases give it only as the HTTP reason phrase, which some reverse proxies drop. Connect to a node directly, or update to Proxmox VE 8.4.`,
    );
  }
  const { code, advice } = meaningOf(reason) ?? { code: byStatus };
  const said = status === 400 || status === 500 ? reason : answer;
  return failure(code, `Proxmox answered: ${said.replace(/\.$/, '')}.${advice ? ` ${advice}` : ''}`);
}
