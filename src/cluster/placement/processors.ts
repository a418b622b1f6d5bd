import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import { getNodeStatus } from '../../pve/api/nodes.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { splitList } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { label } from '../guest.ts';
import type { Findings } from './bridges.ts';
import type { MigrationFacts } from './migration-facts.ts';

interface Processor {
  model: string;
  flags?: string;
}

/**
 * Compares the nodes' processors for a running VM that uses all of its node's CPU features. Proxmox does not, and the
 * VM can crash on arrival. Any other CPU type is checked when the VM starts on the target, which fails safely.
 */
export class Processors {
  readonly #read = new Map<string, Promise<Processor | Failure>>();

  constructor(private readonly context: Context) {}

  async judge({ guest, config, mode }: MigrationFacts, to: string): Promise<Findings> {
    const type = parseProperties(String(config.cpu ?? ''), 'cputype').get('cputype') ?? '';
    if (mode !== 'live' || !/^(host|max)$/.test(type)) return { obstacles: [], doubts: [] };
    const doubt = ({ message }: Failure): Findings => ({
      obstacles: [],
      doubts: [
        {
          text: `${label(guest)} has the CPU type ${type}, and can crash if the processor of ${to} differs, which is unknown: ${message}`,
        },
      ],
    });
    const [here, there] = await Promise.all([this.#of(guest.node), this.#of(to)]);
    if (here instanceof Failure) return doubt(here);
    if (there instanceof Failure) return doubt(there);
    const offered = splitList(there.flags);
    // Between equal processors, flags differ by kernel, as they do in the middle of an upgrade.
    const lacking = here.model === there.model ? [] : splitList(here.flags).filter((name) => !offered.includes(name));
    const obstacle = `its CPU type is ${type}, and the processor of ${to} (${there.model}) lacks ${joinFirst(lacking, 5)}, so it could crash there`;
    return { obstacles: lacking.length > 0 ? [obstacle] : [], doubts: [] };
  }

  #of(node: string): Promise<Processor | Failure> {
    const read = async (): Promise<Processor> => {
      const { model, flags } = (await getNodeStatus(this.context.api, node, OPTIONAL_READ_MS)).cpuinfo ?? {};
      if (model === undefined) throw new Failure('failed', `${node} does not tell its processor.`);
      return { model, flags };
    };
    const processor = this.#read.get(node) ?? attempt(read());
    this.#read.set(node, processor);
    return processor;
  }
}
