import { createHash } from 'node:crypto';
import { flag } from '../api/params.ts';
import { onNode, type Route, route } from '../api/route.ts';
import type { Cluster } from '../model/cluster.ts';
import type { SimNode } from '../model/node.ts';
import { refreshIndex, releaseOf, type SimRepository, type SimUpdate } from '../model/packages.ts';

/** Of all packages, `versions` lists only Proxmox's own and a few that it relies on. */
const CORE_PACKAGE = /^(proxmox-(?!default-kernel)|pve-|libpve-|qemu-server$|ceph$|corosync$|zfsutils-linux$)/;

function described(row: SimUpdate): object {
  const defaults = { Arch: 'amd64', Origin: 'Debian', Priority: 'optional', Section: 'admin' };
  return { ...defaults, Title: row.Package, Description: row.Package, ...row };
}

function versions(cluster: Cluster, node: SimNode): object[] {
  const { installed, states, runningKernel } = node.apt;
  const { version, repoid } = releaseOf(cluster, node);
  return Object.entries(installed)
    .filter(([name]) => CORE_PACKAGE.test(name) && !(name.includes('-kernel-') && states[name]))
    .map(([name, current]) => ({
      ...described({
        Package: name,
        Origin: 'Proxmox',
        OldVersion: states[name] === 'ConfigFiles' ? undefined : current,
        Version: node.updates.find(({ Package }) => Package === name)?.Version ?? current,
      }),
      CurrentState: states[name] ?? 'Installed',
      ...(name === 'proxmox-ve' && { RunningKernel: runningKernel }),
      ...(name === 'pve-manager' && { ManagerVersion: `${version}/${repoid}` }),
    }));
}

function digestOf(value: unknown): Buffer {
  return createHash('sha256').update(JSON.stringify(value)).digest();
}

function sourceFile(path: string, repositories: SimRepository[]): object {
  const type = path.endsWith('.list') ? 'list' : 'sources';
  return {
    path,
    'file-type': type,
    digest: [...digestOf(repositories)],
    repositories: repositories.map(({ uri, suite, components, disabled }) => ({
      Types: ['deb'],
      URIs: [uri],
      Suites: [suite],
      Components: components,
      FileType: type,
      Enabled: Number(!disabled),
    })),
  };
}

/** Proxmox's own remarks on repositories, in `infos` and `standard-repos`, are not simulated. */
function sources({ apt: { repositories, brokenFiles } }: SimNode): object {
  const paths = [...new Set(repositories.map(({ path }) => path))];
  const inFile = (file: string): SimRepository[] => repositories.filter(({ path }) => path === file);
  return {
    files: paths.map((path) => sourceFile(path, inFile(path))),
    errors: brokenFiles,
    digest: digestOf(repositories).toString('hex'),
    infos: [],
    'standard-repos': [],
  };
}

export const aptRoutes: Route[] = [
  route({
    method: 'GET',
    path: '/nodes/{node}/apt/update',
    permission: onNode('Sys.Modify'),
    handle: ({ cluster, node }) => cluster.node(node).updates.map(described),
  }),
  route({
    method: 'POST',
    path: '/nodes/{node}/apt/update',
    params: { notify: flag(), quiet: flag() },
    permission: onNode('Sys.Modify'),
    handle: ({ cluster, caller, node, params }) =>
      cluster.tasks.start({
        node,
        type: 'aptupdate',
        id: '',
        user: caller.id,
        run(worker) {
          const log = (line: string): void => (params.quiet ? undefined : worker.log(line));
          log('starting apt-get update');
          refreshIndex(cluster.node(node), log);
        },
      }).upid,
  }),
  route({
    method: 'GET',
    path: '/nodes/{node}/apt/versions',
    permission: onNode('Sys.Audit'),
    handle: ({ cluster, node }) => versions(cluster, cluster.node(node)),
  }),
  route({
    method: 'GET',
    path: '/nodes/{node}/apt/repositories',
    permission: onNode('Sys.Audit'),
    handle: ({ cluster, node }) => sources(cluster.node(node)),
  }),
  route({
    method: 'GET',
    path: '/nodes/{node}/subscription',
    permission: 'user',
    handle({ cluster, node }) {
      const status = cluster.node(node).apt.subscription;
      return { status, ...(status === 'notfound' && { message: 'There is no subscription key' }) };
    },
  }),
];
