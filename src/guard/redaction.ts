import { isRecord } from '../core/json.ts';
import { REDACTED, redactText } from '../core/secrets.ts';
import { redactCommand, redactConfigFile } from './encoded-secrets.ts';

export { REDACTED };

/** Matches Proxmox's own credentials in any text: token headers, tickets and subscription keys. */
const PROXMOX_CREDENTIAL =
  /(?<=P(?:VE|BS)APIToken[= ][^\s=:]{1,200}[=:])[\w-]+|\bPVE(?:VNC|SPICE|TUNNEL|SHELL)?:(?:[^\s:]{1,600}:)?[0-9A-F]{8}::[\w+/=%]+|\bpve\d+[cbsp]-[0-9a-f]{10}\b/g;

/** Each hourly login adds about four temporary secrets, and every text is searched for all of them. */
const MOST_PASSING = 200;

/** Removes secrets from any text that is shown, journalled or stored. */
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

  /** Removes credentials and everything else that looks like a secret. */
  text(text: string): string {
    return redactText(this.credentials(text));
  }

  /** Removes only our credentials and Proxmox's. This is for a command's output. */
  credentials(text: string): string {
    let clean = text;
    for (const secrets of [this.#lasting, this.#passing]) {
      for (const secret of secrets) clean = clean.replaceAll(secret, REDACTED);
    }
    return clean.replace(PROXMOX_CREDENTIAL, REDACTED);
  }
}

const ALWAYS_SECRET =
  /^((confirmation-|ci|bind_)?password|otp|totp|tfa|tfa-challenge|(vnc)?ticket|CSRFPreventionToken|token|secret|client-key|keyring|encryption-key|eab-hmac-key|target-endpoint|(input|user)[-_]data|env|lxc\.environment[.\w]*|recovery|otel-headers|corosync_authkey)$/;

/** These names hold a secret only under the given paths. */
const SECRET_AT: [path: RegExp, names: RegExp][] = [
  [/^\/cluster\/sdn\/|\/subscription$|\/certificates\/custom$/, /^(key|signature)$/],
  [/^\/access\/users/, /^(keys|value)$/],
  [/^\/access\/tfa/, /^(value|challenge)$/],
  [/^\/cluster\/acme\/plugins/, /^data$/],
  [/^\/cluster\/notifications\/endpoints\/webhook/, /^(url|header|body)$/],
  [/\/agent\/file-write$|^pve_guest_file$/, /^content$/],
  [/\/sendkey$|^pve_console$/, /^(key|keys|text)$/],
];

/** Matches the paths that request or log a download. A signed URL can have its secret in any query parameter. */
const DOWNLOADS = /\/(download-url|query-url-metadata|tasks\/[^/]+:download:[^/]+\/(log|status))$/;

function withoutQueries(text: string): string {
  return text.replace(/(https?:\/\/[^\s?#]*[?#])\S+/gi, `$1${REDACTED}`);
}

/** A container's raw settings come as pairs of key and value. */
function isEnvironmentPair(part: unknown): part is [string, unknown] {
  return Array.isArray(part) && part.length === 2 && /^lxc\.environment[.\w]*$/.test(String(part[0]));
}

function isArgv(part: unknown): part is string[] {
  return Array.isArray(part) && part.every((item) => typeof item === 'string');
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
      if (place.endsWith('/vzdump/extractconfig')) return redactConfigFile(part);
      if (!DOWNLOADS.test(place)) return redactText(part);
      const clean = redactText(withoutQueries(part));
      if (clean !== part) onSecret?.(part);
      return clean;
    }
    if (isEnvironmentPair(part)) return [part[0], REDACTED];
    if (Array.isArray(part)) return part.map(walk);
    if (!isRecord(part)) return part;
    // Lists of pending changes name the setting in a field.
    const isSecretRow = isSecret(part.key);
    const fields = Object.entries(part).map(([name, field]) => {
      const hide = field !== undefined && (isSecret(name) || (isSecretRow && (name === 'value' || name === 'pending')));
      if (hide) onSecret?.(field);
      if (name === 'command' && isArgv(field)) return [name, redactCommand(field)];
      return [name, hide ? REDACTED : walk(field)];
    });
    return Object.fromEntries(fields);
  };
  return walk(value);
}
