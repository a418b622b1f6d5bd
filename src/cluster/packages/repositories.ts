import type { Sources } from '../../pve/api/apt.ts';

/** The Debian release that each major version of Proxmox VE is built on. */
export const DEBIAN_SUITES: Record<number, string> = { 6: 'buster', 7: 'bullseye', 8: 'bookworm', 9: 'trixie' };

/** Ceph's repositories go by the name of a release, and its packages by the number. */
export const CEPH_RELEASES: Record<number, string> = { 17: 'quincy', 18: 'reef', 19: 'squid', 20: 'tentacle' };

/** An enabled source of binary packages. */
export interface Repository {
  /** The entry and its file, in words. */
  label: string;
  supplies: 'debian' | 'pve' | 'ceph' | 'other';
  /** The Debian release, without an ending such as `-security`. It is absent if the suite is a vendor's own word. */
  release?: string;
  cephRelease?: string;
  needsSubscription: boolean;
  isTest: boolean;
}

const CODENAME = /^(stretch|buster|bullseye|bookworm|trixie|forky|duke|sid)$/;

/** A mirror can have any host, so the components and the path decide. */
function repositoryOf(file: string, uri: string, suite: string, components: string[]): Repository {
  // An address may hold a mirror's password.
  const address = uri.replace(/\/\/[^/]*@/, '//').replace(/\/+$/, '');
  const host = /\/\/([^/:]+)/.exec(address)?.[1]?.toLowerCase() ?? '';
  const has = (pattern: RegExp): boolean => components.some((component) => pattern.test(component));
  const cephRelease = /\/ceph-([a-z]+)(\/|$)/.exec(address)?.[1];
  const name = suite.replace(/[-/].*/, '');
  const release = CODENAME.test(name) || /(^|\.)(debian\.org|proxmox\.com)$/.test(host) ? name : undefined;
  const isDebian = !!release && has(/^main$/) && /debian/.test(address);
  const isPve = has(/^pve-?(enterprise|no-subscription|test)$/);
  return {
    label: `${[address, suite, ...components].join(' ')} in ${file}`,
    supplies: isPve ? 'pve' : cephRelease ? 'ceph' : isDebian ? 'debian' : 'other',
    release,
    cephRelease,
    needsSubscription: host === 'enterprise.proxmox.com',
    isTest: has(cephRelease ? /^test$/ : /^pve-?test$/),
  };
}

/** One entry can name several addresses and suites. */
export function enabledRepositories({ files }: Sources): Repository[] {
  return files.flatMap(({ path, repositories }) =>
    repositories
      .filter(({ Enabled, Types }) => Enabled && Types.includes('deb'))
      .flatMap(({ URIs, Suites, Components = [] }) =>
        URIs.flatMap((uri) => Suites.map((suite) => repositoryOf(path, uri, suite, Components))),
      ),
  );
}
