import { DISK_KEY } from '../pve/guest-config.ts';
import { parseProperties } from '../pve/property-string.ts';
import { type Params, wireParams } from '../pve/request.ts';
import { splitList } from '../pve/values.ts';

/** Reads a request's parameters in every spelling that Proxmox accepts. An unclear value gets the riskier reading. */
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

  /** Whether the parameter is present and is not `0`. */
  mayBeOn(name: string): boolean {
    return (this.text(name) ?? '0') !== '0';
  }

  /** Whether the parameter is present and is not `1`. */
  mayBeOff(name: string): boolean {
    return (this.text(name) ?? '1') !== '1';
  }

  /** Whether a matching setting is set or deleted. */
  touches(pattern: RegExp): boolean {
    return [...this.names, ...this.list('delete')].some((name) => pattern.test(name));
  }

  /** The volumes and host paths that disk settings attach, and those that they copy from. */
  volumes(): { attached: string[]; imported: string[] } {
    const attached: string[] = [];
    const imported: string[] = [];
    for (const [name, value] of this.#values) {
      if (!DISK_KEY.test(name) && name !== 'cdrom' && name !== 'vmstate') continue;
      // Each part is parsed separately, since a map would let a later duplicate hide an earlier one.
      for (const [key, volume] of value.split(',').flatMap((part) => [...parseProperties(part.trim())])) {
        if (key === 'import-from') imported.push(volume);
        else if (key === '' || key === 'file' || key === 'volume') attached.push(volume);
      }
    }
    return { attached, imported };
  }
}
