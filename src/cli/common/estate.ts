import { didYouMean, quote } from '../../core/text.ts';
import type { EstateName } from '../../sim/index.ts';
import { UsageError } from './flags.ts';

/** Listed here so that reading a command line does not load the simulator. */
export const ESTATE_NAMES: readonly EstateName[] = ['default', 'homelab', 'enterprise'];

export const ESTATE_HELP = 'What to simulate: default (three nodes), homelab (one) or enterprise (five)';

/** Reads --estate. Without --demo it is refused, because the command would otherwise act on a real cluster. */
export function readEstate({ estate, demo }: { estate?: string; demo?: boolean }): EstateName | undefined {
  if (estate === undefined) return undefined;
  const wanted = estate.trim().toLowerCase();
  const name = ESTATE_NAMES.find((known) => known === wanted);
  if (!name)
    throw new UsageError(
      `--estate takes default, homelab or enterprise, not ${quote(estate)}.${didYouMean(wanted, ESTATE_NAMES)}`,
    );
  if (!demo)
    throw new UsageError(
      '--estate chooses what is simulated, so it needs --demo. For one of your own clusters, use --cluster.',
    );
  return name;
}
