import { DISK_KEY } from '../pve/guest-config.ts';
import { parseProperties } from '../pve/property-string.ts';
import { type Params, wireParams } from '../pve/request.ts';
import { splitList } from '../pve/values.ts';

/** A request's parameters, read in every spelling that Proxmox accepts, and towards caution where it might not. */
export class Parameters {
  readonly #values: Map<string, string>;

  constructor(params: Params = {}) {
    this.#values = new Map(Object.entries(wireParams(params)).map(([name, value]) => [name, [value].flat().join(',')]));
  }

  get names(): string[] {
    return [...this.#values.keys()];
  }

  text(name: string): string | undefined {
    return this.#values.get(name);
  }

  list(name: string): string[] {
    return splitList(this.text(name));
  }

  /** Present, and not plainly off. */
  mayBeOn(name: string): boolean {
    return (this.text(name) ?? '0') !== '0';
  }

  /** Present, and not plainly on. */
  mayBeOff(name: string): boolean {
    return (this.text(name) ?? '1') !== '1';
  }

  /** Set or deleted. */
  touches(pattern: RegExp): boolean {
    return [...this.names, ...this.list('delete')].some((name) => pattern.test(name));
  }

  /** The volumes and host paths that disk settings attach, and those that they copy from. */
  volumes(): { attached: string[]; imported: string[] } {
    const attached: string[] = [];
    const imported: string[] = [];
    for (const [name, value] of this.#values) {
      if (!DISK_KEY.test(name) && name !== 'cdrom' && name !== 'vmstate') continue;
      // Part by part, since a map would let a later duplicate hide an earlier one.
      for (const [key, volume] of value.split(',').flatMap((part) => [...parseProperties(part.trim())])) {
        if (key === 'import-from') imported.push(volume);
        else if (key === '' || key === 'file' || key === 'volume') attached.push(volume);
      }
    }
    return { attached, imported };
  }
}
