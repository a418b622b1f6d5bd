import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf, systemCode } from '../../core/errors.ts';
import { type Host, parseHost, parsePort } from '../../core/hosts.ts';
import { parsePins, readConnection } from '../../core/settings/connection.ts';
import { parseConfig } from '../../core/settings/file.ts';
import { readTextFile, SettingsError, type Source } from '../../core/settings/source.ts';
import { booleanOf, list } from '../../core/settings/values.ts';
import { newId } from '../../core/state-folder.ts';
import { assignment, clusterHeader, type Edits, editCluster } from './toml-edit.ts';

export interface Token {
  id: string;
  secret: string;
}

/** A cluster's entry in the file. It is read leniently, because setup is also how a broken entry is repaired. */
export interface StoredCluster {
  name: string;
  hosts: Host[];
  pins: string[];
  /** The PEM text of the CA file that the entry trusts. */
  ca?: string;
  tokenId?: string;
  token?: Token;
  scope?: string;
  source: Source;
}

function ifUsable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof SettingsError) return undefined;
    throw error;
  }
}

function storedCluster(name: string, source: Source): StoredCluster {
  const read = <T>(key: string, parse: (text: string) => T): T | undefined => ifUsable(() => source.read(key, parse));
  const login = ifUsable(() => readConnection(source))?.credentials;
  const token = login?.kind === 'token' ? { id: login.id, secret: login.secret } : undefined;
  return {
    name,
    hosts: read('host', (text) => list(text).map((host) => parseHost(host, read('port', parsePort)))) ?? [],
    pins: read('fingerprint', parsePins) ?? [],
    ca: read('verify_ssl', (text) =>
      booleanOf(text) === undefined ? readTextFile(source.path('verify_ssl') ?? '') : undefined,
    ),
    tokenId: token?.id ?? read('token_id', String),
    token,
    scope: read('scope', String),
    source,
  };
}

/** Replaces the file atomically, so that no reader sees half of it. A symbolic link is kept. */
function replaceFile(path: string, content: string, mode: number): void {
  const target = fs.existsSync(path) ? fs.realpathSync(path) : path;
  const old = fs.statSync(target, { throwIfNoEntry: false });
  const draft = `${target}.${newId()}`;
  try {
    fs.writeFileSync(draft, content, { mode: 0o600, flush: true });
    fs.chmodSync(draft, mode);
    if (old && process.getuid?.() === 0) fs.chownSync(draft, old.uid, old.gid);
    fs.renameSync(draft, target);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/** The config file, and the secrets that setup keeps in files beside it. */
export class ConfigFile {
  constructor(readonly path: string) {}

  clusters(): StoredCluster[] {
    return [...parseConfig(this.#text(), this.path).clusters].map(([name, source]) => storedCluster(name, source));
  }

  /** Whether the edits would change the file. Throws if they cannot be applied. */
  wouldChange(name: string, edits: Edits): boolean {
    return this.#edited(name, edits) !== this.#text();
  }

  describe(name: string, edits: Edits): string[] {
    const exists = this.clusters().some((cluster) => cluster.name === name);
    const lines = Object.entries(edits).flatMap(([key, value]) => {
      if (value !== undefined) return assignment(key, value).split('\n');
      return exists && this.wouldChange(name, { [key]: undefined }) ? `# ${key} is removed` : [];
    });
    return [clusterHeader(name), ...lines];
  }

  edit(name: string, edits: Edits): void {
    const mode = fs.statSync(this.path, { throwIfNoEntry: false })?.mode ?? 0o600;
    if (this.wouldChange(name, edits)) replaceFile(this.path, this.#edited(name, edits), mode & 0o777);
  }

  /** The path is relative to the config file's folder. Each token has its own file, so that none is overwritten. */
  secretFile(name: string, tokenId: string): string {
    return `tokens/${name}-${tokenId.replace(/[^\w.@+-]/g, '_')}`;
  }

  secretPath(name: string, tokenId: string): string {
    return join(dirname(this.path), this.secretFile(name, tokenId));
  }

  keptToken(name: string, id: string): Token | undefined {
    const path = this.secretPath(name, id);
    const secret = fs.existsSync(path) ? readTextFile(path).trim() : '';
    return /^[!-~]+$/.test(secret) ? { id, secret } : undefined;
  }

  keepToken(name: string, { id, secret }: Token): void {
    replaceFile(this.secretPath(name, id), `${secret}\n`, 0o600);
  }

  /** `file` is relative to the config file's folder. */
  keepSecret(file: string, text: string): void {
    replaceFile(join(dirname(this.path), file), `${text}\n`, 0o600);
  }

  /** Whether `keepSecret` would change nothing. */
  holdsSecret(file: string, text: string): boolean {
    const path = join(dirname(this.path), file);
    return fs.existsSync(path) && readTextFile(path) === `${text}\n`;
  }

  /** Proxmox shows a token's secret only once, so this is checked before the token is created. */
  ensureWritable(): void {
    const folder = dirname(this.path);
    try {
      fs.mkdirSync(join(folder, 'tokens'), { recursive: true, mode: 0o700 });
      for (const each of [folder, join(folder, 'tokens')]) fs.rmdirSync(fs.mkdtempSync(join(each, '.trial-')));
    } catch (error) {
      throw new Error(`cannot write to ${folder} (${messageOf(error)}). Set PVE_CONFIG to a file in a writable folder`);
    }
  }

  #text(): string {
    try {
      if (!fs.statSync(this.path).isFile()) throw new Error('it is not a file');
      const text = readTextFile(this.path);
      if (text.includes('\ufffd')) throw new Error('it is not saved as UTF-8');
      return text;
    } catch (error) {
      if (['ENOENT', 'ENOTDIR'].includes(systemCode(error) ?? '')) return '';
      throw new Error(`${this.path} cannot be used: ${messageOf(error)}. Mend it, or set PVE_CONFIG to another file`);
    }
  }

  #edited(name: string, edits: Edits): string {
    const edited = editCluster(this.#text(), name, edits);
    if (edited !== undefined) return edited;
    throw new Error(
      `${this.path} has its clusters as inline tables or dotted keys, which setup cannot edit. Give each a table such as ${clusterHeader(name)}`,
    );
  }
}
