import { digestOf } from '../core/json.ts';
import { isTemporaryFile, type StateFolder } from '../core/state-folder.ts';

const PREFIX = 'list-';

/** Records `hosts`, and returns the host lists of earlier jobs that differ from it but share a host with it. */
export function overlappingHostLists(state: StateFolder, hosts: string[]): string[][] {
  const own = `${PREFIX}${digestOf(hosts)}`;
  const names = state.list('hosts');
  if (!names.includes(own)) state.write(`hosts/${own}`, hosts.join());
  return names
    .filter((name) => name.startsWith(PREFIX) && name !== own && !isTemporaryFile(name))
    .map((name) => state.read(`hosts/${name}`)?.split(',') ?? [])
    .filter((list) => list.some((host) => hosts.includes(host)));
}
