import { isRecord } from '../core/json.ts';

export const REDACTED = '[redacted]';

/** Proxmox's own credentials, wherever they turn up: token headers, tickets, subscription keys. */
const PROXMOX_CREDENTIAL =
  /(?<=P(?:VE|BS)APIToken[= ][^\s=:]{1,200}[=:])[\w-]+|\bPVE(?:VNC|SPICE|TUNNEL|SHELL)?:(?:[^\s:]{1,600}:)?[0-9A-F]{8}::[\w+/=%]+|\bpve\d+[cbsp]-[0-9a-f]{10}\b/g;

/** Each hourly login adds about four, and every text is searched for all of them. */
const MOST_PASSING = 200;

/** Removes our credentials and Proxmox's from any text. */
export class Redactor {
  readonly #lasting = new Set<string>();
  readonly #passing = new Set<string>();

  /** A `passing` secret, such as a ticket, expires by itself, and is forgotten once many newer ones have come. */
  add(secret: string, passing = false): void {
    if (!secret) return;
    const asLatin1 = Buffer.from(secret).toString('latin1');
    for (const form of [secret, encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1), asLatin1])
      (passing ? this.#passing : this.#lasting).add(form);
    for (const old of [...this.#passing].slice(0, -MOST_PASSING)) this.#passing.delete(old);
  }

  text(text: string): string {
    let clean = text;
    for (const secrets of [this.#lasting, this.#passing]) {
      for (const secret of secrets) clean = clean.replaceAll(secret, REDACTED);
    }
    return clean.replace(PROXMOX_CREDENTIAL, REDACTED);
  }
}

const ALWAYS_SECRET =
  /^((confirmation-|ci|bind_)?password|otp|totp|tfa|tfa-challenge|(vnc)?ticket|CSRFPreventionToken|token|secret|client-key|keyring|encryption-key|eab-hmac-key|target-endpoint|input[-_]data|env|recovery|otel-headers|corosync_authkey)$/;

/** Names that are innocent elsewhere. */
const SECRET_AT: [path: RegExp, names: RegExp][] = [
  [/^\/cluster\/sdn\/|\/subscription$|\/certificates\/custom$/, /^(key|signature)$/],
  [/^\/access\/users/, /^(keys|value)$/],
  [/^\/access\/tfa/, /^(value|challenge)$/],
  [/^\/cluster\/acme\/plugins/, /^data$/],
  [/^\/cluster\/notifications\/endpoints\/webhook/, /^(url|header|body)$/],
  [/\/agent\/file-write$|^pve_guest_file$/, /^content$/],
  [/\/sendkey$|^pve_console$/, /^(key|keys|text)$/],
];

const IN_TEXT: RegExp[] = [
  // A password, or a user name long enough to be a token.
  /(?<=:\/\/)(?:[^\s/@:]*:[^\s/@]*|[^\s/@:]{20,})(?=@)/g,
  /(?<=[?&][\w-]{0,30}(?:token|sig|signature|key|secret|password|credential)=)[^\s&'"]+/gi,
  // Config dumps and cloud-init data.
  /(?<=^[ \t-]{0,8}(?:cipassword|password|passwd|env|lxc\.environment[.\w]{0,10}): ).+/gm,
];

/** Where downloads are asked for and logged. A signed URL can keep its secret under any name. */
const DOWNLOADS = /\/(download-url|query-url-metadata|tasks\/[^/]+:download:[^/]+\/(log|status))$/;

function withoutQueries(text: string): string {
  return text.replace(/(https?:\/\/[^\s?#]*[?#])\S+/gi, `$1${REDACTED}`);
}

/** Removes passwords from URLs and config dumps. */
export function redactText(text: string): string {
  return /[:=]/.test(text) ? IN_TEXT.reduce((clean, pattern) => clean.replace(pattern, REDACTED), text) : text;
}

/**
 * A copy of parameters or a reply without its secrets. `place` is the decoded API path, or the tool's name.
 * `onSecret` gets each value that was left out.
 */
export function redactFields(value: unknown, place: string, onSecret?: (secret: unknown) => void): unknown {
  const here = SECRET_AT.find(([path]) => path.test(place))?.[1];
  const isSecret = (name: unknown): boolean =>
    typeof name === 'string' && (ALWAYS_SECRET.test(name) || !!here?.test(name));
  const walk = (part: unknown): unknown => {
    if (typeof part === 'string') {
      if (!DOWNLOADS.test(place)) return redactText(part);
      const clean = redactText(withoutQueries(part));
      if (clean !== part) onSecret?.(part);
      return clean;
    }
    if (Array.isArray(part)) return part.map(walk);
    if (!isRecord(part)) return part;
    // Lists of pending changes name the setting in a field.
    const isSecretRow = isSecret(part.key);
    const fields = Object.entries(part).map(([name, field]) => {
      const hide = field !== undefined && (isSecret(name) || (isSecretRow && (name === 'value' || name === 'pending')));
      if (hide) onSecret?.(field);
      return [name, hide ? REDACTED : walk(field)];
    });
    return Object.fromEntries(fields);
  };
  return walk(value);
}
