import { digestOf } from './json.ts';
import type { StateFolder } from './state-folder.ts';

/**
 * Exclusive claims among the processes that share a state folder.
 *
 * A claim is a file that names its holder. Deleting a dead holder's file would race with others who do the same,
 * so a successor adds a file named after the one it replaces. The holder is whoever ends that chain.
 */
export class Claims {
  constructor(
    private readonly state: StateFolder,
    private readonly isLive: (holder: string) => boolean,
  ) {}

  holder(key: string): string | undefined {
    const last = this.#chain(key).at(-1)?.holder;
    return last !== undefined && this.#lives(last) ? last : undefined;
  }

  /** Takes the claim if it is free. Returns its holder either way. */
  take(key: string, claimant: string): string {
    for (;;) {
      const last = this.#chain(key).at(-1);
      if (last && (last.holder === claimant || this.#lives(last.holder))) return last.holder;
      const file = linkAfter(last ?? key);
      if (!this.state.create(file, claimant)) continue;
      if (this.#chain(key).at(-1)?.file === file) return claimant;
      // The claim was released while we were adding our file.
      this.state.remove(file);
    }
  }

  release(key: string, claimant: string): void {
    const chain = this.#chain(key);
    if (chain.at(-1)?.holder === claimant) for (const { file } of chain) this.state.remove(file);
  }

  /** Whether the file belongs to a claim that is still held. */
  isNeeded(file: string): boolean {
    const last = this.#chainFrom(file).at(-1);
    return last !== undefined && this.#lives(last.holder);
  }

  /** A power cut can leave a file empty, or full of zeros. */
  #lives(holder: string): boolean {
    return /^[^\0]+$/.test(holder) && this.isLive(holder);
  }

  #chain(key: string): Link[] {
    return this.#chainFrom(linkAfter(key));
  }

  #chainFrom(first: string): Link[] {
    const chain: Link[] = [];
    for (let file = first; ; ) {
      const holder = this.state.read(file);
      if (holder === undefined) return chain;
      chain.push({ file, holder });
      file = linkAfter({ file, holder });
    }
  }
}

interface Link {
  file: string;
  holder: string;
}

function linkAfter(previous: Link | string): string {
  return `claims/${digestOf(previous)}`;
}
