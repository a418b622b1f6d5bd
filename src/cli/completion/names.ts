import * as z from 'zod';
import { readSettings, type Settings } from '../../core/settings/index.ts';
import { Service } from '../../service/service.ts';
import { readEstate } from '../common/estate.ts';
import { KeptDemo } from '../common/kept-demo.ts';
import type { NameKind } from './candidates.ts';

const NAME_COLUMNS = { guests: ['name', 'vmid'], nodes: ['node'], storages: ['storage'] };

const rows = z.object({ items: z.array(z.record(z.string(), z.unknown())) });

function optionIn(words: readonly string[], flag: string): string | undefined {
  const inline = words.find((word) => word.startsWith(`${flag}=`));
  return words.includes(flag) ? words[words.indexOf(flag) + 1] : inline?.slice(flag.length + 1);
}

/** Pressing Tab leaves no process behind, so a demo that is not running is simulated just for this. */
async function settingsFor(words: readonly string[]): Promise<Settings> {
  if (!words.includes('--demo')) return readSettings(process.env);
  const estate = readEstate({ estate: optionIn(words, '--estate'), demo: true });
  return (
    new KeptDemo(estate).find() ?? (await (await import('../common/simulated.ts')).startDemoCluster(estate)).settings
  );
}

/** The names in the cluster that these words choose, as far as the policy shows them. */
export async function readNames(kind: NameKind, words: readonly string[]): Promise<string[]> {
  const settings = await settingsFor(words);
  if (kind === 'clusters') return settings.clusters.map(({ name }) => name);
  const dispatcher = new Service(settings, { echo: () => {} }).dispatcher();
  // Calling a tool that is not offered would put a refusal in the journal.
  const tool = dispatcher.offered.find(({ name }) => name === 'pve_list');
  if (!tool) return [];
  const cluster = settings.clusters.length > 1 ? optionIn(words, '--cluster') : undefined;
  const { result } = await dispatcher.call(
    tool,
    { kind, limit: 1_000_000, ...(cluster && { cluster }) },
    { forDisplay: true, signal: new AbortController().signal },
  );
  const cells = rows.parse(result).items.flatMap((row) => NAME_COLUMNS[kind].map((column) => row[column]));
  return cells.filter((cell) => typeof cell === 'string' || typeof cell === 'number').map(String);
}
