import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import { isRunning } from './guest.ts';
import type { SimNode } from './node.ts';
import type { Version } from './roles.ts';

const RELEASES = {
  8: { release: '8.4', version: '8.4.21', repoid: '5e1f0a08' },
  9: { release: '9.2', version: '9.2.11', repoid: '5e1f0a09' },
};

const KERNELS = { 8: '6.8.12-15', 9: '6.17.2-1' };
const SUITES = { 8: 'bookworm', 9: 'trixie' };
const PACKAGES = {
  8: { 'proxmox-ve': '8.4.0', 'pve-qemu-kvm': '9.2.0-7', 'qemu-server': '8.4.10', 'pve-container': '5.3.5' },
  9: { 'proxmox-ve': '9.2.0', 'pve-qemu-kvm': '10.1.2-3', 'qemu-server': '9.2.6', 'pve-container': '6.1.10' },
};

/** A newer version of a package. One without `OldVersion` is a new dependency. */
export interface SimUpdate {
  Package: string;
  OldVersion?: string;
  Version: string;
  Origin?: string;
}

export interface SimRepository {
  path: string;
  uri: string;
  suite: string;
  components: string[];
  disabled?: boolean;
  /** Its host cannot be resolved, which `apt-get update` takes for a passing fault. */
  unreachable?: boolean;
}

export interface SimApt {
  /** The version of each installed package. */
  installed: Record<string, string>;
  /** Packages in another state of dpkg's, such as `ConfigFiles` after a removal, or `HalfConfigured`. */
  states: Record<string, string>;
  /** What the repositories have gained since the last refresh. */
  published: SimUpdate[];
  /** As `uname -r` prints it. */
  runningKernel: string;
  /** The kernel that it boots in place of the newest. The API does not show it. */
  pinnedKernel?: string;
  repositories: SimRepository[];
  /** Source files that cannot be parsed. */
  brokenFiles: { path: string; error: string }[];
  /** `active`, `notfound`, `expired` and so on. */
  subscription: string;
}

/** The package of a kernel's series, and the package of the kernel itself. */
function kernelPackages(version: string): string[] {
  return [`proxmox-kernel-${version.split('.', 2).join('.')}`, `proxmox-kernel-${version}-pve-signed`];
}

export function newApt(version: Version): SimApt {
  const [kernel, suite] = [KERNELS[version], SUITES[version]];
  const file = (name: string): string => `/etc/apt/sources.list.d/${name}.${version === 8 ? 'list' : 'sources'}`;
  const debian = { path: file('debian'), components: ['main', 'contrib'] };
  return {
    installed: {
      ...PACKAGES[version],
      'pve-manager': RELEASES[version].version,
      'proxmox-kernel-helper': version === 8 ? '8.1.4' : '9.0.4',
      ...Object.fromEntries(kernelPackages(kernel).map((name) => [name, kernel])),
    },
    states: {},
    published: [],
    runningKernel: `${kernel}-pve`,
    repositories: [
      { ...debian, uri: 'http://deb.debian.org/debian', suite },
      { ...debian, uri: 'http://security.debian.org/debian-security', suite: `${suite}-security` },
      { path: file('pve'), uri: 'http://download.proxmox.com/debian/pve', suite, components: ['pve-no-subscription'] },
    ],
    brokenFiles: [],
    subscription: 'notfound',
  };
}

/** What `GET /version` answers on a node. */
export function releaseOf({ version: major }: Cluster, { apt }: SimNode): (typeof RELEASES)[Version] {
  const version = apt.installed['pve-manager'] ?? RELEASES[major].version;
  return { ...RELEASES[major], version, release: version.split('.', 2).join('.') };
}

/** Makes a version the candidate, as a refresh does. */
export function offerUpdate(node: SimNode, name: string, version: string, origin = 'Proxmox'): void {
  const row = { Package: name, OldVersion: node.apt.installed[name], Version: version, Origin: origin };
  node.updates = [...node.updates.filter(({ Package }) => Package !== name), row];
}

/** Offers a kernel such as `6.17.4-1`, which comes as a new package that its series depends on. */
export function offerKernel(node: SimNode, version: string): void {
  for (const name of kernelPackages(version)) offerUpdate(node, name, version);
}

/** Installs a kernel such as `6.17.4-1`. It runs after the next reboot, if it is the newest. */
export function installKernel({ apt }: SimNode, version: string): void {
  for (const name of kernelPackages(version)) apt.installed[name] = version;
}

/** Does what `apt-get dist-upgrade` does, and gives what was installed. Running VMs keep their QEMU. */
export function installUpdates(cluster: Cluster, node: SimNode): SimUpdate[] {
  const updates = node.updates.splice(0);
  for (const guest of cluster.guests.values())
    if (guest.node === node.name && isRunning(guest)) guest.boot.qemu ??= qemuOf(node);
  for (const { Package, Version } of updates) node.apt.installed[Package] = Version;
  return updates;
}

/** The version that a VM reports once it is started on the node. */
export function qemuOf({ apt }: SimNode): string | undefined {
  return apt.installed['pve-qemu-kvm']?.replace(/-.*/, '');
}

export function bootKernel({ apt }: SimNode): void {
  const releases = Object.keys(apt.installed)
    .flatMap((name) => (apt.states[name] ? [] : (/-kernel-(\d.*-pve)(-signed)?$/.exec(name)?.[1] ?? [])))
    .sort(new Intl.Collator('en', { numeric: true }).compare);
  apt.runningKernel = apt.pinnedKernel ?? releases.at(-1) ?? apt.runningKernel;
}

/** Does what `apt-get update` does. It fails for a repository that refuses the node, but not for one out of reach. */
export function refreshIndex(node: SimNode, log: (line: string) => void): void {
  const { repositories, subscription, published } = node.apt;
  const enabled = repositories.filter(({ disabled }) => !disabled);
  const refusing = enabled.filter(({ uri }) => uri.includes('//enterprise.') && subscription !== 'active');
  for (const [index, repository] of enabled.entries()) {
    const fails = repository.unreachable || refusing.includes(repository);
    log(`${fails ? 'Err' : 'Hit'}:${index + 1} ${repository.uri} ${repository.suite} InRelease`);
  }
  log('Reading package lists...');
  const failed = ({ uri, suite }: SimRepository): string => `Failed to fetch ${uri}/dists/${suite}/InRelease`;
  const unreachable = enabled.filter((repository) => repository.unreachable);
  for (const each of unreachable) log(`W: ${failed(each)}  Temporary failure resolving '${new URL(each.uri).host}'`);
  for (const each of refusing) log(`E: ${failed(each)}  401  Unauthorized`);
  if (refusing.length > 0) fail("command 'apt-get update' failed: exit code 100");
  if (unreachable.length > 0) return;
  for (const { Package, Version, Origin } of published.splice(0)) offerUpdate(node, Package, Version, Origin);
}
