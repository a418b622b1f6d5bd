import { readSettings } from '../core/settings/index.ts';
import { serve } from '../mcp/server.ts';
import { Service } from '../service/service.ts';
import type { EstateName } from '../sim/index.ts';
import { onStop } from './common/stop.ts';

export async function serveOnStdio(demo: boolean, estate?: EstateName): Promise<void> {
  const simulated = demo ? await (await import('./common/simulated.ts')).startDemoCluster(estate) : undefined;
  const settings = simulated?.settings ?? readSettings(process.env);
  for (const warning of settings.warnings) process.stderr.write(`pve-mcp: ${warning}\n`);
  if (process.stdin.isTTY)
    process.stderr.write(
      'pve-mcp: serving MCP on stdio, for a client. Ctrl-C ends it; pve-mcp --help has the commands.\n',
    );
  const service = new Service(settings);
  serve(service.dispatcher());
  const stop = onStop(async () => {
    await service.close();
    await simulated?.close();
  });
  process.stdin.once('end', stop).once('close', stop);
}
