import * as z from 'zod';
import { type ErrorCode, Failure } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import { lacksPrivilege } from './privileges.ts';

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

export function hasReason(error: unknown, pattern: RegExp): error is ApiFailure {
  return error instanceof ApiFailure && pattern.test(error.reason);
}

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
  [/for data too large/, 'invalid_input', 'The request is larger than this Proxmox accepts. Send less.'],
];

export function meaningOf(reason: string): { code: ErrorCode; advice?: string } | undefined {
  const [, code, advice] = MEANINGS.find(([words]) => words.test(reason)) ?? [];
  return code && { code, advice };
}

const errorBody = z.object({ message: z.string().optional(), errors: z.record(z.string(), z.string()).optional() });

export interface HttpReply {
  status: number;
  reason: string;
  body: string;
}

function reasonOf(reply: HttpReply): string {
  const { message = reply.reason, errors = {} } = errorBody.safeParse(parseJson(reply.body)).data ?? {};
  const details = Object.entries(errors).map(([param, why]) => `${param}: ${why.trim()}`);
  return (details.length > 0 ? details.join('; ') : message)
    .trim()
    .replace(/\s+/g, (gap) => (gap.includes('\n') ? ' ' : gap));
}

/** Turns a reply other than 200 into one of our failures. */
export function failureOf(reply: HttpReply, requestPath: string, login: string): ApiFailure {
  const { status } = reply;
  const reason = reasonOf(reply);
  const failure = (code: ErrorCode, message: string, delivery: Delivery = 'refused'): ApiFailure =>
    new ApiFailure(code, message, delivery, reason, status);

  const node = /^\/nodes\/([^/]+)/.exec(requestPath)?.[1];
  const peer = node ? `node ${node}` : 'Proxmox';
  if (status === 595)
    return failure('unreachable', `${peer} cannot be reached (595 ${reason}). Check that it is online.`, 'unsent');
  if (status > 501) return failure('unreachable', `no answer came from ${peer} (${status} ${reason}).`, 'unknown');
  if (status === 401) {
    const settings = login.includes('!')
      ? 'PVE_TOKEN_ID and PVE_TOKEN_SECRET, and that the token has not expired'
      : 'PVE_USERNAME and PVE_PASSWORD';
    return failure('forbidden', `Proxmox rejected the login of ${login} (${reason}). Check ${settings}.`);
  }
  const [, aclPath, privileges] = /^Permission check failed \((\/.*), ([\w.|,]+)\)/.exec(reason) ?? [];
  if (aclPath && privileges) return failure('forbidden', lacksPrivilege(login, aclPath, privileges.split(/[|,]/)));

  const byStatus = status === 400 ? 'invalid_input' : status === 403 ? 'forbidden' : 'failed';
  const { code, advice } = meaningOf(reason) ?? { code: byStatus };
  const said = status === 400 || status === 500 ? reason : `${status} ${reason}`;
  return failure(code, `Proxmox answered: ${said.replace(/\.$/, '')}.${advice ? ` ${advice}` : ''}`);
}
