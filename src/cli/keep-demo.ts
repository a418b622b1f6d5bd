import { serveShells } from '../sim/ssh/bridge.ts';
import { readEstate } from './common/estate.ts';
import { UsageError } from './common/flags.ts';
import { KeptDemo } from './common/kept-demo.ts';
import { startDemoSimulator, variablesFor } from './common/simulated.ts';
import { onStop } from './common/stop.ts';

const CHECK_MS = 500;

/** The background process that holds the cluster of --demo, until it is reset, replaced or long unused. */
export async function keepDemoCommand([name, root]: string[]): Promise<void> {
  if (!root) throw new UsageError('this command is run by --demo. See pve-mcp --help.');
  const estate = readEstate({ estate: name, demo: true });
  const demo = new KeptDemo(estate, root);
  const simulator = await startDemoSimulator(estate);
  const shells = await serveShells((call) => {
    // Emptying the list bounds its memory.
    simulator.ssh.commands.length = 0;
    return simulator.ssh.run(call);
  });
  const stop = onStop(async () => {
    demo.withdraw();
    await simulator.close();
  });
  // An error here ends the process, which is right for a folder that can no longer be used.
  const check = (): void => {
    if (!demo.isWanted()) stop();
    // Emptying the simulator's list of requests also bounds its memory.
    else if (simulator.requests.splice(0).length > 0) demo.noteUse();
  };
  setInterval(check, CHECK_MS);
  demo.publish((stateDir) => variablesFor(simulator, stateDir), shells);
  check();
}
