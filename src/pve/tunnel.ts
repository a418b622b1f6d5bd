import { type IncomingMessage, request as plainRequest, STATUS_CODES } from 'node:http';
import { request as secureRequest } from 'node:https';
import { isIP, type Socket } from 'node:net';
import { messageOf, systemCode } from '../core/errors.ts';
import { formatHost, type Host } from '../core/hosts.ts';
import { basicCredentials, type HttpProxy } from '../core/settings/route.ts';
import { ProxyFailure } from './errors.ts';

function wayAround({ bypass, setting }: HttpProxy): string {
  return bypass ? 'To connect directly, add the host to NO_PROXY.' : `To connect directly, set ${setting} to off.`;
}

function remedyFor(status: number, proxy: HttpProxy): string {
  if (status === 407) {
    return proxy.login
      ? `Check the user and password in ${proxy.setting}.`
      : `It wants a login: put the user and password in the URL of ${proxy.setting}.`;
  }
  const check = status >= 500 ? 'Check that the proxy can reach the node.' : 'Have it allow that host and port.';
  return `${check} ${wayAround(proxy)}`;
}

/** Asks a proxy for a connection to `host`. The TLS handshake that follows is with the host itself. */
export function openTunnel(proxy: HttpProxy, host: Host, expired: AbortSignal): Promise<Socket> {
  const [target, via] = [formatHost(host), `the proxy ${formatHost(proxy.host)}`];
  const { name, port } = proxy.host;
  return new Promise((resolve, reject) => {
    const outgoing = (proxy.secure ? secureRequest : plainRequest)({
      host: name,
      port,
      // Node would otherwise check the proxy's certificate against the name in the Host header.
      servername: isIP(name) ? '' : name,
      method: 'CONNECT',
      path: target,
      headers: {
        host: target,
        ...(proxy.login && { 'proxy-authorization': `Basic ${basicCredentials(proxy.login)}` }),
      },
      agent: false,
      signal: expired,
    });
    outgoing.on('connect', ({ statusCode = 0 }: IncomingMessage, socket: Socket) => {
      if (statusCode >= 200 && statusCode < 300) return resolve(socket.setNoDelay(true));
      socket.destroy();
      const answer = `${statusCode} ${STATUS_CODES[statusCode] ?? ''}`.trim();
      const message = `${via} gave no connection to ${target} (${answer}), so nothing was sent to Proxmox. ${remedyFor(statusCode, proxy)}`;
      reject(new ProxyFailure('unreachable', message, 'unsent'));
    });
    outgoing.on('error', (error) => {
      const cause = expired.aborted ? 'timed out' : (systemCode(error) ?? messageOf(error));
      const message = `cannot connect to ${target} through ${via} (${cause}), so nothing was sent to Proxmox. Check ${proxy.setting}, and that the proxy is up. ${wayAround(proxy)}`;
      reject(new ProxyFailure('unreachable', message, 'unsent'));
    });
    outgoing.end();
  });
}
