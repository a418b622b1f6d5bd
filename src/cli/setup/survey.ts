import { isIP } from 'node:net';
import { OLDEST_MAJOR, readVersion } from '../../cluster/version.ts';
import type { Clock } from '../../core/clock.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { formatHost, type Host } from '../../core/hosts.ts';
import type { Route } from '../../core/settings/route.ts';
import { certificateOf } from '../../guard/direct.ts';
import { getClusterStatus, getNodes } from '../../pve/api/cluster.ts';
import type { Reader } from '../../pve/api/reader.ts';
import type { TrustedHost } from './trusted-host.ts';

/** How to reach a cluster, as it describes itself over a trusted connection. */
export interface Survey {
  /** For a standalone node, the node's name. Absent if the login may not see it. */
  name?: string;
  version: string;
  major: number;
  hosts: Host[];
  /** Empty where a certificate authority is trusted instead. */
  pins: string[];
  /** Other nodes that were not added to `hosts`. */
  leftOut: string[];
}

/** The certificate that the host presents, if it answers. */
async function shownBy(
  host: Host,
  clock: Clock,
  route?: Route,
  ca?: string,
): Promise<{ fingerprint?: string; vouched?: boolean }> {
  const certificate = await attempt(certificateOf(host, clock, route, ca));
  return certificate instanceof Failure ? {} : { fingerprint: certificate.fingerprint, vouched: !certificate.doubt };
}

export async function surveyCluster(api: Reader, contact: TrustedHost, clock: Clock): Promise<Survey> {
  const { host, certificate, trust, known, route } = contact;
  const [{ version, major }, nodes, status] = await Promise.all([
    readVersion(api),
    getNodes(api),
    attempt(getClusterStatus(api)),
  ]);
  if (!(major >= OLDEST_MAJOR))
    throw new Failure('failed', `${formatHost(host)} runs version ${version}, and pve-mcp needs Proxmox VE 8 or 9.`);
  const members = status instanceof Failure ? [] : status;
  const entry = members.find(({ local }) => local);
  const reported = new Map(nodes.map(({ node, ssl_fingerprint }) => [node, ssl_fingerprint?.toUpperCase()]));

  // Behind a proxy, a tunnel or NAT, the nodes' own addresses are unreachable from here or belong to other machines.
  const onItsNetwork = entry?.ip === certificate.address;
  const others = members.filter((member) => member.type === 'node' && member !== entry);
  const peers = await Promise.all(
    others.map(async ({ name, ip = '' }) => {
      const address = { name: ip, port: host.port };
      const shown = onItsNetwork && isIP(ip) ? await shownBy(address, clock, route, known?.ca) : {};
      const isItself = shown.fingerprint !== undefined && shown.fingerprint === reported.get(name);
      return { name, address: isItself && (trust.kind === 'pins' || shown.vouched) ? address : undefined };
    }),
  );
  const listed = known?.hosts ?? [];
  const everyHost = [...listed, host, ...peers.flatMap(({ address }) => address ?? [])];

  // An old pin is kept only while another listed host, such as a proxy, might still present that certificate.
  const current = [certificate.fingerprint, ...[...reported.values()].flatMap((pin) => pin ?? [])];
  const old = known?.pins.filter((pin) => !current.includes(pin)) ?? [];
  const elsewhere = old.length > 0 ? listed.filter((other) => formatHost(other) !== formatHost(host)) : [];
  const shownElsewhere = await Promise.all(elsewhere.map((other) => shownBy(other, clock, route)));
  const stillShown = old.filter((pin) => shownElsewhere.some(({ fingerprint }) => fingerprint === pin));
  return {
    name: (members.find(({ type }) => type === 'cluster') ?? entry)?.name,
    version,
    major,
    hosts: [...new Map(everyHost.map((each) => [formatHost(each), each])).values()],
    pins: trust.kind === 'pins' ? [...new Set([...current, ...stillShown])].sort() : [],
    leftOut: peers.filter(({ address }) => !address).map(({ name }) => name),
  };
}
