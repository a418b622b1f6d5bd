import { NEWEST_MAJOR, OLDEST_MAJOR, readVersion } from '../../cluster/version.ts';
import type { Clock } from '../../core/clock.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { formatHost, type Host } from '../../core/hosts.ts';
import { type ClusterSettings, DEFAULT_CLUSTER } from '../../core/settings/index.ts';
import { proxyFor } from '../../core/settings/route.ts';
import { plural, shellWord } from '../../core/text.ts';
import { certificateOf, connectToRead } from '../../guard/direct.ts';
import { type Certificate, connectionRemedy } from '../../pve/certificate.ts';
import { ApiFailure, ProxyFailure } from '../../pve/errors.ts';
import { about, type Finding } from './finding.ts';

const DAY_MS = 86_400_000;
const EXPIRY_NOTICE_DAYS = 30;

/** Setup can repair a cluster in the config file, but not one that is configured by environment variables. */
function setupLine({ name }: ClusterSettings, host: Host): string | undefined {
  return name === DEFAULT_CLUSTER ? undefined : `pve-mcp setup --name ${name} --host ${shellWord(formatHost(host))}`;
}

function judgeCertificate(cluster: ClusterSettings, host: Host, certificate: Certificate, now: number): Finding {
  const { trust } = cluster.connection;
  const { fingerprint, doubt, issuer, expiresAt } = certificate;
  const tls = about('tls', formatHost(host));
  const setup = setupLine(cluster, host);
  const pinIt = setup ? `run ${setup}` : 'put it in PVE_FINGERPRINT';
  const compare = `If \`pvenode cert info\` on the node shows ${fingerprint}, ${pinIt}`;
  if (trust.kind === 'none') return tls.warning('the certificate is not checked', compare);
  if (trust.kind === 'pins' && !trust.pins.includes(fingerprint))
    return tls.failed('its certificate is not a pinned one: it was renewed, or another machine answers', compare);
  if (trust.kind !== 'pins' && doubt)
    return tls.failed(`no trusted authority vouches for its certificate (${doubt})`, compare);
  const days = Math.floor((expiresAt - now) / DAY_MS);
  const trusted = trust.kind === 'pins' ? 'the certificate is pinned' : `the certificate is signed by ${issuer}`;
  if (days >= EXPIRY_NOTICE_DAYS) return tls.ok(`${trusted}, and lasts ${plural(days, 'more day')}`);
  return tls.warning(
    `${trusted}, but ${days < 0 ? 'has expired' : `expires in ${plural(days, 'day')}`}`,
    trust.kind === 'pins' ? `Renewing it changes its fingerprint. After that, ${pinIt}` : 'See that it is renewed.',
  );
}

function whyNoLogin(cluster: ClusterSettings, host: Host, failure: Failure): Finding {
  const { kind, id } = cluster.connection.credentials;
  const login = about('login', formatHost(host));
  if (
    !(failure instanceof ApiFailure && (failure.status === 401 || failure.reason.startsWith('authentication failure')))
  )
    return login.failed(`no login as ${id}`, failure.message);
  const [user = ''] = id.split('!');
  const look =
    kind === 'token'
      ? `Check the secret, and that the token exists and has not expired: pveum user token list ${shellWord(user)}`
      : 'Check the password and the realm, and that the user is enabled: pveum user list';
  return login.failed(
    `Proxmox rejected ${id}`,
    `${look}\nFor a new token: ${setupLine(cluster, host) ?? 'pve-mcp setup'}`,
  );
}

function judgeVersion(host: Host, { version, major }: { version: string; major: number }): Finding {
  const verdict = about('version', formatHost(host));
  const runs = `Proxmox VE ${version}`;
  if (major > NEWEST_MAJOR) return verdict.warning(`${runs} is newer than this pve-mcp knows`, 'Update pve-mcp.');
  return major >= OLDEST_MAJOR ? verdict.ok(runs) : verdict.failed(`${runs} is not supported`, 'Upgrade it to 8 or 9.');
}

/** Stops at the first failure, so that no login goes to a host that is not trusted. */
export async function examineHost(cluster: ClusterSettings, host: Host, clock: Clock): Promise<Finding[]> {
  const { connection } = cluster;
  const { trust, credentials, route } = connection;
  const at = formatHost(host);
  const certificate = await attempt(certificateOf(host, clock, route, trust.kind === 'ca' ? trust.pem : undefined));
  if (certificate instanceof ProxyFailure)
    return [about('reach', at).failed('the proxy gives no connection', certificate.message)];
  if (certificate instanceof Failure) {
    const cause = certificate instanceof ApiFailure ? certificate.reason : certificate.message;
    return [about('reach', at).failed(`cannot connect (${cause})`, connectionRemedy(cause))];
  }
  const tls = judgeCertificate(cluster, host, certificate, clock.now());
  const proxy = proxyFor(host, route);
  const way = proxy
    ? `through the proxy ${formatHost(proxy.host)}, from ${proxy.setting}`
    : `from ${certificate.address}`;
  const findings = [about('reach', at).ok(`answers ${way}`), tls];
  if (tls.status === 'failed') return findings;
  const direct = connectToRead({ ...connection, hosts: [host] }, clock);
  const version = await attempt(readVersion(direct)).finally(() => direct.close());
  if (version instanceof Failure) return [...findings, whyNoLogin(cluster, host, version)];
  return [...findings, about('login', at).ok(`accepted as ${credentials.id}`), judgeVersion(host, version)];
}
