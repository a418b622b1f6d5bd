import type { Context } from '../../../../cluster/context.ts';
import { warnIfHidden } from '../../../../cluster/gaps.ts';
import { readStorages, storageNamed } from '../../../../cluster/storage/storage.ts';
import { joinFirst } from '../../../../core/text.ts';
import { getStorageDefinitions } from '../../../../pve/api/storage.ts';
import { getStorageContent } from '../../../../pve/api/storage-content.ts';
import { disksOf, type GuestConfig, hasCloudInit, numbered } from '../../../../pve/guest-config.ts';
import { AUDIT, USE } from '../../../../pve/privileges.ts';
import { parseProperties } from '../../../../pve/property-string.ts';
import type { Obstacle, Start } from './obstacle.ts';

interface Snippet {
  key: string;
  volume: string;
}

function snippetsOf(config: GuestConfig): Snippet[] {
  // Proxmox reads cicustom only to fill a cloud-init drive, and the OpenNebula format takes no snippets.
  const custom = hasCloudInit(config) && config.citype !== 'opennebula' ? String(config.cicustom ?? '') : '';
  return [
    ...[...parseProperties(custom)].map(([part, volume]) => ({ key: `cicustom ${part}`, volume })),
    ...(config.hookscript ? [{ key: 'hookscript', volume: String(config.hookscript) }] : []),
  ];
}

/** Says why a snippet cannot be read on the node. Where that is unknown, it warns. */
async function whyUnreadable(context: Context, node: string, { key, volume }: Snippet): Promise<string | undefined> {
  const [, name, file = ''] = /^([^:]+):(.*)$/.exec(volume) ?? [];
  if (!name || !file.startsWith('snippets/')) return 'is not in the snippets folder of a storage';
  const aclPath = `/storage/${name}`;
  const storage = storageNamed(await readStorages(context, node), name);
  if (!storage && (await warnIfHidden(context, `storage ${name}`, aclPath, [AUDIT.storage, USE.storage])))
    return undefined;
  if (!storage && !(await getStorageDefinitions(context.api)).some((defined) => defined.storage === name))
    return 'is on a storage that does not exist';
  // A hook script is run by its path, so it works on a storage that is disabled but mounted.
  if (!storage?.active && (storage || key !== 'hookscript'))
    return `is on a storage that is ${storage ? 'inactive' : 'not available'} on ${node}`;
  if (!storage?.content.includes('snippets')) {
    context.warn(`whether ${volume} exists is unknown, since storage ${name} does not list snippets on ${node}.`);
    return undefined;
  }
  const listed = await getStorageContent(context.api, { node, storage: name, content: 'snippets' });
  if (listed.some(({ volid }) => volid === volume)) return undefined;
  const mayBeHidden = await warnIfHidden(context, `${volume} (${key})`, aclPath, ['Datastore.Allocate']);
  return mayBeHidden ? undefined : `does not exist on ${node}`;
}

/** The settings that name a file or folder of the node itself, which the API cannot look at. */
function hostPathsOf(config: GuestConfig): string[] {
  const devices = ['dev', 'serial', 'parallel']
    .flatMap((prefix) => numbered(config, prefix))
    .map(([key, device]) => ({ key, volume: device.get('') ?? device.get('path') ?? '' }));
  return [...disksOf(config), ...devices].flatMap(({ key, volume }) =>
    volume.startsWith('/') ? `${volume} (${key})` : [],
  );
}

export async function fileObstacles(context: Context, { guest: { node, vmid }, config }: Start): Promise<Obstacle[]> {
  const paths = hostPathsOf(config);
  if (paths.length > 0)
    context.warn(`guest ${vmid} needs ${joinFirst(paths)} on ${node}, which the API cannot show. Look on the node.`);
  const found = await Promise.all(
    snippetsOf(config).map(async (snippet): Promise<Obstacle[]> => {
      const { key, volume } = snippet;
      const why = await whyUnreadable(context, node, snippet);
      if (!why && key === 'hookscript')
        context.warn(`the hook script of guest ${vmid} can still refuse a start, or may not be executable.`);
      const remedy = 'Put the snippet back on the node, or take it out of the config.';
      return why ? [{ seen: `${key}: ${volume} ${why}`, remedy }] : [];
    }),
  );
  return found.flat();
}
