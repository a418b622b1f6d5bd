import type { Context } from '../../../../cluster/context.ts';
import { askNodes, orWarn } from '../../../../cluster/gaps.ts';
import {
  CEPH_RELEASES,
  DEBIAN_SUITES,
  enabledRepositories,
  type Repository,
} from '../../../../cluster/packages/repositories.ts';
import { getSources, getSubscription, type Sources } from '../../../../pve/api/apt.ts';
import { parseDebianVersion } from '../../../../pve/debian-version.ts';
import type { Check } from '../checks/check.ts';
import { type Draft, onNodes } from '../checks/finding.ts';
import { readPart, readReleases } from './packages.ts';

/** A fact that could not be read is absent. */
interface Facts {
  enabled: Repository[];
  errors: Sources['errors'];
  subscription?: string;
  /** The Debian release that the node's Proxmox VE is built on. */
  suite?: string;
  /** The installed version of Ceph's servers. */
  ceph?: string;
}

interface Rule extends Pick<Draft, 'severity' | 'problem' | 'advice'> {
  /** The evidence on one node, which is empty if all is well. */
  find: (facts: Facts) => string[];
}

const WHERE = "in the web interface under the node's Updates, Repositories";

/** A file that cannot be parsed may hold the repository that seems to be missing. */
function lacks({ enabled, errors }: Facts, wanted: Repository['supplies']): boolean {
  return errors.length === 0 && !enabled.some(({ supplies }) => supplies === wanted);
}

function otherCephReleases({ enabled, ceph }: Facts): string[] {
  const installed = ceph && CEPH_RELEASES[Number.parseInt(parseDebianVersion(ceph).upstream, 10)];
  return enabled
    .filter(({ cephRelease }) => installed && cephRelease && cephRelease !== installed)
    .map(({ label }) => `Ceph ${ceph} (${installed}) is installed, but it uses ${label}`);
}

const RULES: readonly Rule[] = [
  {
    severity: 'critical',
    problem: 'a repository is for another Debian release, so an upgrade could break the system',
    advice: 'Correct its suite before any upgrade, unless you are in the middle of a major one.',
    find: ({ enabled, suite }) =>
      enabled
        .filter(({ supplies, release }) => suite && release && release !== suite && supplies !== 'other')
        .map(({ label }) => `it needs ${suite}, but uses ${label}`),
  },
  {
    severity: 'warning',
    problem: 'a file of repositories cannot be parsed',
    advice: 'Correct or remove the file. Its repositories were not checked.',
    find: ({ errors }) => errors.map(({ path, error }) => `${path}: ${error}`),
  },
  {
    severity: 'warning',
    problem: 'an enterprise repository is enabled without an active subscription, so each refresh fails',
    advice: `Add a subscription key, or disable that repository and add the no-subscription one, ${WHERE}.`,
    find: ({ enabled, subscription = 'active' }) =>
      enabled
        .filter(({ needsSubscription }) => needsSubscription && subscription.toLowerCase() !== 'active')
        .map(({ label }) => `subscription ${subscription}; ${label}`),
  },
  {
    severity: 'warning',
    problem: 'no Proxmox VE repository is enabled, so Proxmox VE and its kernel get no updates',
    advice: `Add the enterprise or the no-subscription repository, ${WHERE}.`,
    find: (facts) => (lacks(facts, 'pve') ? ['none has pve-enterprise or pve-no-subscription'] : []),
  },
  {
    severity: 'warning',
    problem: 'no Debian repository is enabled, so the base system gets no updates',
    advice: "Add Debian's main and security repositories to the node's sources.",
    find: (facts) => (lacks(facts, 'debian') ? ["none has Debian's main component"] : []),
  },
  {
    severity: 'warning',
    problem: 'Ceph is installed, but no Ceph repository is enabled, so it gets no updates from Proxmox',
    advice: `Add the repository of the installed release, ${WHERE}.`,
    find: (facts) => (facts.ceph && lacks(facts, 'ceph') ? [`Ceph ${facts.ceph} is installed`] : []),
  },
  {
    severity: 'warning',
    problem: 'a Ceph repository is for another release than the installed one',
    advice:
      "A newer one would upgrade Ceph along with the rest. Correct it, or follow Proxmox's guide for that upgrade.",
    find: otherCephReleases,
  },
  {
    severity: 'warning',
    problem: 'a test repository is enabled, whose packages are not meant for production',
    advice: `Disable it, ${WHERE}.`,
    find: ({ enabled }) => enabled.filter(({ isTest }) => isTest).map(({ label }) => label),
  },
];

async function readSources(context: Context, node: string): Promise<Facts> {
  const sources = await getSources(context.api, node);
  const enabled = enabledRepositories(sources);
  const subscription = enabled.some(({ needsSubscription }) => needsSubscription)
    ? await orWarn(context, `the subscription of ${node}`, getSubscription(context.api, node))
    : undefined;
  return { enabled, errors: sources.errors, subscription: subscription?.status };
}

export const repositories: Check = {
  name: 'repositories',
  async run(context, target) {
    const [sources, releases, cores] = await Promise.all([
      askNodes(context, target.live, 'repositories', (node) => readSources(context, node)),
      readReleases(context, target),
      readPart(context, target, 'core packages', ({ core }) => core),
    ]);
    const nodes = [...sources].map(([node, found]) => {
      const release = releases.get(node);
      const suite = release && DEBIAN_SUITES[Number.parseInt(release, 10)];
      if (release && !suite) context.warn(`the Debian release of Proxmox VE ${release} is not known.`);
      return { node, facts: { ...found, suite, ceph: cores.get(node)?.installed.get('ceph') } };
    });
    return RULES.flatMap(({ find, ...draft }) =>
      onNodes(
        nodes.flatMap(({ node, facts }) => find(facts).map((seen) => ({ node, seen }))),
        () => draft,
      ),
    );
  },
};
