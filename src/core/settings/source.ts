import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { messageOf } from '../errors.ts';
import { expandHome, trimPasted } from '../pasted.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export class SettingsError extends Error {}

/** What a desktop host passes for a field of the bundle that was left blank. */
const BLANK_FIELD = /^\s*\$\{user_config\.[\w.-]+\}\s*$/;
const PLACEHOLDER = /^\$\{[^}]*\}$/;

export interface Place {
  /** The setting as its author wrote it, for messages. */
  nameOf(key: string): string;
  /** The setting's value as text. Throws if the value cannot be used as text. */
  textOf(key: string): string | undefined;
  /** The folder against which a relative path in the setting is resolved. */
  folderOf(key: string): string;
}

/** Settings from one place: the environment, or a table of the config file. Keys are in the file's spelling. */
export class Source<Key extends string = string> {
  constructor(private readonly place: Place) {}

  name(key: Key): string {
    return this.place.nameOf(key);
  }

  has(key: Key): boolean {
    return this.read(key, String) !== undefined;
  }

  /** A blank value counts as unset. If `parse` throws, the server does not start, and the error omits the value. */
  read<T>(key: Key, parse: (text: string) => T): T | undefined {
    return this.#naming(key, () => {
      const text = trimPasted(this.place.textOf(key) ?? '');
      if (PLACEHOLDER.test(text)) throw new Error('it is a placeholder, which nothing has filled in');
      try {
        return text ? parse(text) : undefined;
      } catch (error) {
        // In Docker and systemd environment files, a comment after a value becomes part of the value.
        throw /\s#/.test(text) ? new Error(`${messageOf(error)}. A comment needs a line of its own`) : error;
      }
    });
  }

  path(key: Key): string | undefined {
    return this.read(key, (text) => resolve(this.place.folderOf(key), expandHome(text)));
  }

  /** The value is not echoed: it could be a key pasted in place of its path. */
  existingFile(key: Key): string | undefined {
    const path = this.path(key);
    if (path === undefined || existsSync(path)) return path;
    throw new SettingsError(`${this.name(key)} cannot be used: expected the path of a file that exists`);
  }

  /** Takes each setting from this source if it or its `_file` form is set here, and otherwise from `fallback`. */
  over(fallback: Source<Key>): Source<Key> {
    const placeOf = (key: string): Place => {
      const plain = key.replace(/_file$/, '');
      const isIn = (source: Source): boolean => source.has(plain) || source.has(`${plain}_file`);
      return isIn(this) || !isIn(fallback) ? this.place : fallback.place;
    };
    return new Source({
      nameOf: (key) => placeOf(key).nameOf(key),
      textOf: (key) => placeOf(key).textOf(key),
      folderOf: (key) => placeOf(key).folderOf(key),
    });
  }

  /** Reads the setting or its `_file` form. `verbatim` keeps spaces and quotes, which can be part of a password. */
  secret(key: Key, { verbatim = false } = {}): string | undefined {
    const fileKey = `${key}_file` as Key;
    const file = this.existingFile(fileKey);
    const given = verbatim ? this.#naming(key, () => this.place.textOf(key)) : this.read(key, String);
    if (!file) return given || undefined;
    if (given) throw new SettingsError(`Set ${this.name(key)} or ${this.name(fileKey)}, not both`);
    return this.#naming(fileKey, () => {
      const text = readTextFile(file);
      return required((verbatim ? text.replace(/(\r?\n)+$/, '') : trimPasted(text)) || undefined, 'the file is empty');
    });
  }

  #naming<T>(key: Key, read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw new SettingsError(`${this.name(key)} cannot be used: ${messageOf(error)}`);
    }
  }
}

export function environmentSource(env: Environment): Source {
  const nameOf = (key: string): string => `PVE_${key.toUpperCase()}`;
  const textOf = (key: string): string | undefined => env[nameOf(key)]?.replace(BLANK_FIELD, '');
  return new Source({ nameOf, textOf, folderOf: () => '.' });
}

export function required<T>(value: T | undefined, message: string): T {
  if (value === undefined) throw new SettingsError(message);
  return value;
}

/** Windows PowerShell writes UTF-16, and Notepad can add a byte-order mark. */
export function readTextFile(path: string): string {
  const bytes = readFileSync(path);
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
}
