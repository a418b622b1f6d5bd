import { createHmac, randomBytes } from 'node:crypto';
import { toSeconds } from '../common/clock.ts';

const LIFETIME_SECONDS = 2 * 3600;
const TFA_SUBJECT = `!tfa!${encodeURIComponent('{"totp":true}')}`;

/** Login tickets and CSRF tokens. They are signed, so none needs to be stored. */
export class Tickets {
  private key = randomBytes(32);
  private readonly now: () => number;

  constructor(now: () => number) {
    this.now = now;
  }

  expireAll(): void {
    this.key = randomBytes(32);
  }

  ticket(user: string): string {
    return this.stamp(`PVE:${user}:`, '::', user);
  }

  /** This ticket is valid only as the `tfa-challenge` of a second login step. */
  challenge(user: string): string {
    return this.stamp(`PVE:${TFA_SUBJECT}:`, '::', user);
  }

  csrfToken(user: string): string {
    return this.stamp('', ':', user);
  }

  userOf(ticket: string): string | undefined {
    const user = ticket.split(':')[1] ?? '';
    return this.isValid(ticket, `PVE:${user}:`, '::', user) ? user : undefined;
  }

  isChallenge(ticket: string, user: string): boolean {
    return this.isValid(ticket, `PVE:${TFA_SUBJECT}:`, '::', user);
  }

  isCsrfToken(token: string, user: string): boolean {
    return this.isValid(token, '', ':', user);
  }

  private stamp(prefix: string, separator: string, user: string, seconds = toSeconds(this.now())): string {
    const text = `${prefix}${seconds.toString(16).toUpperCase().padStart(8, '0')}`;
    return `${text}${separator}${createHmac('sha256', this.key).update(`${text} ${user}`).digest('base64')}`;
  }

  private isValid(text: string, prefix: string, separator: string, user: string): boolean {
    const seconds = Number.parseInt(text.slice(prefix.length), 16);
    return toSeconds(this.now()) - seconds < LIFETIME_SECONDS && text === this.stamp(prefix, separator, user, seconds);
  }
}
