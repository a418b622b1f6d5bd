// A program for a real terminal. The built command cannot reach a simulated node's shell, so this gives a session one.
import { devNull } from 'node:os';
import { Session } from '../../src/cli/shell/session.ts';
import { readSettings, withSshStandIn } from '../../src/core/settings/index.ts';
import { startSimulator } from '../../src/sim/index.ts';

const sim = await startSimulator({ schema: false });
sim.setNodeOnline('ash', false);
const settings = readSettings({
  PVE_HOST: `127.0.0.1:${sim.port}`,
  PVE_FINGERPRINT: sim.fingerprint,
  PVE_TOKEN_ID: sim.admin.tokenId,
  PVE_TOKEN_SECRET: sim.admin.tokenSecret,
  PVE_ALLOW_WRITES: 'true',
  PVE_SSH_ENABLED: 'true',
  PVE_CONFIG: devNull,
  PVE_STATE_DIR: process.argv[2],
});
const session = new Session(
  withSshStandIn(settings, async (call) => sim.ssh.run(call)),
  false,
);
const { text } = await session.call('pve_migrate', { vmid: 130, recover: true, target: 'elm' });
console.log(`${text}\nthe config is on ${sim.guest(130).node}`);
await session.close();
await sim.close();
