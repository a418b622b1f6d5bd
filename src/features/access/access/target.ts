import type { AccessConfig } from '../../../cluster/access/model.ts';
import { pathsUpFrom } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { findById, requireGuests } from '../../../cluster/guests/find-guest.ts';
import { type ListedGuest, readInventory } from '../../../cluster/inventory.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { readVersion } from '../../../cluster/version.ts';
import { plainText } from '../../../core/amounts.ts';
import { Failure } from '../../../core/errors.ts';
import { isNearMiss } from '../../../core/near-miss.ts';
import { isSelector } from '../../../core/selector.ts';
import { didYouMean, noSuch, quote } from '../../../core/text.ts';
import { respell } from './holder.ts';
import { PRIVILEGES } from './privileges.ts';

const FAMILIES = ['access', 'mapping', 'nodes', 'pool', 'sdn', 'storage', 'vms'];
const ACL_PATH =
  /^\/(|access(\/(groups|realm)(\/[\w.-]+)?)?|(nodes|storage)(\/[\w.-]+)?|pool(\/[\w.-]+){0,3}|vms(\/[1-9]\d{2,8})?|mapping(\/[\w.-]+){0,2}|sdn(\/(controllers|dns|fabrics|ipams|prefix-lists|route-maps)(\/[\w-]+)?|\/zones(\/[\w.-]+){0,2}|\/zones(\/[\w.-]+){2}\/[1-9]\d{0,3})?)$/;

export interface TargetInput {
  pool?: string;
  vmid?: string;
  path?: string;
}

/** Where rights are granted or revoked. */
export interface Target {
  paths: string[];
  /** Pools to make, parents first. */
  newPools: string[];
  guests: ListedGuest[];
}

const at = (path: string): Target => ({ paths: [path], newPools: [], guests: [] });

async function findPool(context: Context, config: AccessConfig, typed: string, mayMake: boolean): Promise<Target> {
  const names = [...config.pools.keys()];
  const newPools: string[] = [];
  let pool = '';
  for (const part of typed.split('/')) {
    const name = pool ? `${pool}/${part}` : part;
    pool = respell('pool', name, names) ?? name;
    if (!config.pools.has(pool)) newPools.push(pool);
  }
  const [first] = newPools;
  if (!first) return at(`/pool/${pool}`);
  // A pool that is hidden would look missing.
  await requirePrivileges(context, [`/pool/${pool}`], PRIVILEGES.main.pool);
  if (!mayMake) throw new Failure('not_found', noSuch('pool', pool, names));
  const meant = names.filter(
    (name) => isNearMiss(first, name) || name.toLowerCase().endsWith(`/${first.toLowerCase()}`),
  );
  if (meant.length > 0)
    throw new Failure(
      'not_found',
      `there is no pool ${first}. Did you mean ${meant.join(' or ')}? None was made, since the names are so alike. If it is another pool, first call pve_api ${JSON.stringify({ method: 'POST', path: '/pools', params: { poolid: first } })}.`,
    );
  const odd = newPools.find((name) => !/(^|\/)[a-z][^/]*$/i.test(name));
  if (odd && (await readVersion(context.api)).major >= 9)
    throw new Failure('invalid_input', `a new pool's name must start with a letter, and ${odd} does not.`);
  return { ...at(`/pool/${pool}`), newPools };
}

/** Proxmox would keep an entry for an unused id, and give it to that id's next guest. */
async function findGuests(context: Context, reference: string): Promise<Target> {
  const inventory = await readInventory(context);
  if (/^\d+$/.test(reference) && !inventory.guests.some(({ vmid }) => vmid === Number(reference)))
    await findById(context, Number(reference));
  const { guests, doubts } = await requireGuests(context, inventory, reference);
  if (doubts.length > 0)
    throw new Failure('unreachable', `${doubts.join(' ')} Nothing was changed. Name the guests by id.`);
  if (isSelector(reference) && /[:*?]/.test(reference))
    context.warn(
      'permissions are per guest, so they do not follow the selector to guests that match it later. A pool does that.',
    );
  return { paths: guests.map(({ vmid }) => `/vms/${vmid}`), newPools: [], guests };
}

function normalPath(typed: string): string {
  const [family = '', ...rest] = plainText(typed).split('/').filter(Boolean);
  return `/${[family.toLowerCase(), ...rest].join('/')}`;
}

async function findPath(context: Context, config: AccessConfig, path: string, mayMake: boolean): Promise<Target> {
  const [, family = '', ...rest] = path.split('/');
  const name = rest.join('/');
  if (!ACL_PATH.test(path) || rest.some((part) => /^\.+$/.test(part)))
    throw new Failure(
      'invalid_input',
      `path ${quote(path)} is not one that permissions are set on, such as /, /vms/100, /storage/NAME, /nodes/NAME or /sdn/zones/ZONE/BRIDGE.${
        FAMILIES.includes(family)
          ? ''
          : didYouMean(
              `/${family}`,
              FAMILIES.map((each) => `/${each}`),
            )
      }`,
    );
  if (name && family === 'pool') return findPool(context, config, name, mayMake);
  if (name && family === 'vms') return findGuests(context, name);
  if (family === 'access' && rest[0] === 'groups' && rest[1]) {
    const group = respell('group', rest[1], config.groups);
    if (!group) throw new Failure('not_found', noSuch('group', rest[1], [...config.groups]));
    return at(`/access/groups/${group}`);
  }
  if (!name || (family !== 'nodes' && family !== 'storage')) return at(path);
  const { nodes, storages } = await readInventory(context, { ask: 'none' });
  const [kind, names] = family === 'nodes' ? ['node', nodes.map(({ node }) => node)] : ['storage', [...storages]];
  const known = respell(kind, name, names);
  if (!known) throw new Failure('not_found', noSuch(kind, name, names));
  return at(`/${family}/${known}`);
}

/** Resolves `pool`, `vmid` or `path`. It gives nothing if the call has none of them. */
export async function findTarget(
  context: Context,
  config: AccessConfig,
  { pool, vmid, path }: TargetInput,
  action: 'grant' | 'revoke',
): Promise<Target | undefined> {
  const given = Object.entries({ pool, vmid, path }).filter(([, value]) => value !== undefined);
  if (given.length > 1)
    throw new Failure(
      'invalid_input',
      `give only one of pool, vmid and path.${pool && vmid ? ' To put guests into a pool, use pve_configure.' : ''}`,
    );
  const [[name, value] = []] = given;
  if (name === undefined) return undefined;
  if (!value) throw new Failure('invalid_input', `${name} is empty. Give a value, or leave it out.`);
  const asPath = normalPath(pool ? `/pool/${pool}` : vmid ? `/vms/${vmid}` : value);
  // An entry can outlast what it was for, and must still be revocable.
  const isStale =
    /^\/vms\/\d+$/.test(asPath) &&
    !(await readInventory(context)).guests.some((guest) => asPath === `/vms/${guest.vmid}`);
  if (
    action === 'revoke' &&
    (isStale || !asPath.startsWith('/vms/')) &&
    config.entries.some((entry) => entry.path === asPath)
  )
    return at(asPath);
  return vmid ? findGuests(context, vmid) : findPath(context, config, asPath, action === 'grant');
}

export function isAtOrBelow(path: string, above: string): boolean {
  return pathsUpFrom(path).includes(above);
}
