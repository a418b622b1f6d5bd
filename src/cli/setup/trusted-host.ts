import { attempt, Failure } from '../../core/errors.ts';
import { formatHost, type Host, parseHost } from '../../core/hosts.ts';
import type { Trust } from '../../core/settings/index.ts';
import type { Route } from '../../core/settings/route.ts';
import { quote } from '../../core/text.ts';
import { certificateOf } from '../../guard/direct.ts';
import type { Certificate } from '../../pve/certificate.ts';
import type { StoredCluster } from './config-file.ts';
import type { Setup } from './context.ts';
import { chooseRoute } from './route.ts';

/** A host whose certificate has been accepted. */
export interface TrustedHost {
  host: Host;
  certificate: Certificate;
  trust: Trust;
  route?: Route;
  /** The config file's entry for this same cluster. */
  known?: StoredCluster;
}

async function askHost({ options, dialogue, env }: Setup, stored: StoredCluster[]): Promise<Host> {
  const usual = stored.find(({ name }) => name === (options.name ?? name))?.hosts[0];
  const named = options.name && usual;
  return (
    options.host ??
    (named ||
      dialogue.ask({
        message: 'Proxmox host (name, address or URL)',
        flag: '--host',
        suggestion: usual ? formatHost(usual) : env.PVE_HOST?.split(',')[0] || undefined,
        parse: parseHost,
      }))
  );
}

/** A URL without a port means 443, but most users who type one mean Proxmox's port. */
function withPortHint(host: Host, failure: Failure): Failure {
  const hint = host.port === 443 ? ` Try --host ${formatHost({ ...host, port: 8006 })}` : '';
  return new Failure(failure.code, failure.message + hint);
}

async function decideTrust({ options, dialogue }: Setup, contact: Omit<TrustedHost, 'trust'>): Promise<Trust> {
  const { host, certificate, known } = contact;
  const { fingerprint, subject, issuer, doubt } = certificate;
  const pinned: Trust = { kind: 'pins', pins: [fingerprint] };
  dialogue.say(`${formatHost(host)} shows a certificate for ${quote(subject)} from ${quote(issuer)}:\n${fingerprint}`);
  if (options.fingerprint?.includes(fingerprint)) return pinned;
  if (options.fingerprint) {
    throw new Failure(
      'unreachable',
      `that is not the certificate in --fingerprint, so nothing was sent. Compare both with \`pvenode cert info\` on the node: if --fingerprint is right, another machine answers in its place.`,
    );
  }
  if (known?.pins.includes(fingerprint)) return pinned;
  if (known?.pins.length) {
    dialogue.warn(`It is NOT one that is pinned for ${known.name}. It was renewed, or another machine answers.`);
  } else if (!doubt) {
    dialogue.say('A certificate authority vouches for it. It is not pinned, so that renewing it breaks nothing.');
    return known?.ca ? { kind: 'ca', pem: known.ca } : { kind: 'system' };
  }
  await dialogue.agree({
    message: 'Does `pvenode cert info` on the node show this fingerprint?',
    flag: `--fingerprint ${fingerprint} if it does`,
    suggestion: false,
  });
  return pinned;
}

/** Nothing is sent to the host before this returns. */
export async function trustHost(setup: Setup): Promise<TrustedHost> {
  const stored = setup.file.clusters();
  const host = await askHost(setup, stored);
  const candidates = stored.filter(({ name }) => name === (setup.options.name ?? name));
  const listing = candidates.find(({ hosts }) => hosts.map(formatHost).includes(formatHost(host)));
  const route = chooseRoute(setup, host, listing ?? (setup.options.name ? candidates[0] : undefined));
  const certificate = await attempt(certificateOf(host, setup.clock, route, listing?.ca));
  if (certificate instanceof Failure) throw withPortHint(host, certificate);
  const known = listing ?? candidates.find(({ pins }) => pins.includes(certificate.fingerprint));
  return { host, certificate, known, route, trust: await decideTrust(setup, { host, certificate, known }) };
}
