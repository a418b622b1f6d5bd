import type { Context } from '../../../cluster/context.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { getAppliances } from '../../../pve/api/images.ts';

/** The file of the newest template with this file name, package name or start of one, such as `debian-13`. */
export async function findAppliance({ api }: Context, node: string, name: string): Promise<string> {
  const all = await getAppliances(api, node);
  if (all.some(({ template }) => template === name)) return name;
  const usual = all.filter(({ architecture = 'amd64' }) => architecture === 'amd64');
  const starting = usual.filter((entry) => entry.package.startsWith(`${name.toLowerCase()}-`));
  const matches =
    [
      usual.filter((entry) => entry.package === name.toLowerCase()),
      starting.filter(({ section }) => section === 'system'),
      starting,
    ].find((found) => found.length > 0) ?? [];
  const packagesOf = (entries: typeof all): string[] => [...new Set(entries.map((entry) => entry.package))].sort();
  if (packagesOf(matches).length > 1)
    throw new Failure(
      'ambiguous',
      `several appliances match ${name}: ${joinFirst(packagesOf(matches), 20)}. Give one.`,
    );
  const [newest] = matches.map(({ template }) => template).sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  if (newest) return newest;
  const systems = packagesOf(usual.filter(({ section }) => section === 'system'));
  throw new Failure(
    'not_found',
    `the index of ${node} has no appliance ${quote(name)}; pveam update refreshes it. Its systems are: ${joinFirst(systems, 40) || 'none'}.`,
  );
}
