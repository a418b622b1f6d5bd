import { isIPv6 } from 'node:net';
import type { Host } from '../core/hosts.ts';
import { readHttp } from '../core/settings/http.ts';
import { readSettings, type Settings } from '../core/settings/index.ts';
import { environmentSource } from '../core/settings/source.ts';
import { quote } from '../core/text.ts';
import { jsonLog } from '../mcp/http/log.ts';
import { LONGEST_STOP_MS, serveHttp } from '../mcp/http/server.ts';
import { Service } from '../service/service.ts';
import { ESTATE_HELP, readEstate } from './common/estate.ts';
import { readFlags, UsageError } from './common/flags.ts';
import { onStop } from './common/stop.ts';

const DEFAULT_ADDRESS = '127.0.0.1:8420';

const HELP = `pve-mcp serve [--listen HOST:PORT] [--demo [--estate NAME]]

Serves MCP over HTTP at /mcp, with /healthz and /metrics. Logs are JSON lines on stderr.

  --listen HOST:PORT  Default ${DEFAULT_ADDRESS}. Port 0 takes any free one.
  --demo              Use a simulated cluster, with writes on. On loopback it needs no login.
  --estate NAME       ${ESTATE_HELP}

Every caller logs in with a bearer token:

  PVE_HTTP_TOKEN      One token, with the server's full rights: openssl rand -hex 32
  [callers.NAME]      In the PVE_CONFIG file: a token's hash, or an OAuth subject or group,
                      each with its own policy

docs/guides/serve-a-team.md has OAuth, systemd, nginx and Docker.
docs/reference/http.md has TLS and the limits.
`;

export function parseListen(text: string): Host {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([\w.-]+)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const name = bracketed !== undefined && isIPv6(bracketed) ? bracketed : plain;
  if (name && Number(port) <= 65_535) return { name: name.toLowerCase(), port: Number(port) };
  throw new UsageError(
    `--listen takes HOST:PORT, such as ${DEFAULT_ADDRESS}, 0.0.0.0:8420 or [::1]:8420, not ${quote(text)}`,
  );
}

/** A demo reads no config file, so it has no OAuth callers. */
function withHttpVariables(settings: Settings): Settings {
  return { ...settings, http: { ...readHttp(environmentSource(process.env)), oauth: undefined } };
}

export async function serveCommand(args: string[]): Promise<void> {
  const values = readFlags('pve-mcp serve', args, {
    listen: { type: 'string' },
    demo: { type: 'boolean' },
    estate: { type: 'string' },
  });
  if (values.help) return void process.stdout.write(HELP);
  const listen = parseListen(values.listen ?? DEFAULT_ADDRESS);
  const estate = readEstate(values);
  const log = jsonLog((line) => process.stderr.write(`${line}\n`));
  const simulated = values.demo ? await (await import('./common/simulated.ts')).startDemoCluster(estate) : undefined;
  try {
    const settings = simulated ? withHttpVariables(simulated.settings) : readSettings(process.env);
    const server = await serveHttp(new Service(settings), settings, { listen, log, demo: values.demo });
    // A bug in one call must not end the calls of all other callers.
    process.on('unhandledRejection', (error) => log('error', 'fault', { message: String(error) }));
    onStop(async () => {
      await server.stop();
      await simulated?.close();
    }, LONGEST_STOP_MS);
  } catch (error) {
    await simulated?.close();
    throw error;
  }
}
