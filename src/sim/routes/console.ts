import { flag, integer, required, text } from '../api/params.ts';
import { onGuest, type Route, route } from '../api/route.ts';
import { toSeconds } from '../common/clock.ts';
import { fail, PveError } from '../common/errors.ts';
import { ConsoleGrant } from '../model/console-grant.ts';
import { isRunning } from '../model/guest.ts';
import { pressKey } from '../model/installer.ts';
import { parseProperties } from '../model/property-string.ts';
import { SerialTerminal } from '../model/serial-terminal.ts';
import type { Worker } from '../model/tasks.ts';

const PATH = '/nodes/{node}/qemu/{vmid}';
const ACCEPT_MS = 10_000;

const proxy = route({
  method: 'POST',
  path: `${PATH}/vncproxy`,
  params: { websocket: flag(), 'generate-password': flag() },
  permission: onGuest('VM.Console'),
  handle(call) {
    const { cluster, caller, node, vmid, params } = call;
    const guest = cluster.guest({ kind: 'qemu', node, vmid });
    // Version 8 takes the ticket itself for the password, unless asked for one.
    const password = cluster.version === 9 || params['generate-password'] ? cluster.random.hex(8) : undefined;
    const signed = `PVEVNC:${toSeconds(cluster.now()).toString(16).toUpperCase()}::${cluster.random.hex(40)}+/==`;
    const ticket = password ? `${password}:${signed}` : signed;
    const port = 5900 + (cluster.consoleGrants.size % 100);
    const { type: display = '' } = parseProperties(guest.config.vga, 'type');
    const terminal = /^serial\d$/.test(display) ? new SerialTerminal(guest) : undefined;
    if (terminal) guest.terminals.push(terminal);
    const expires = terminal ? Infinity : cluster.now() + ACCEPT_MS;
    cluster.consoleGrants.set(
      ticket,
      new ConsoleGrant(guest, caller.id, port, password ?? ticket, expires, () => cluster.now(), terminal),
    );
    const run = (worker: Worker) => terminal?.run(cluster, worker, display);
    const abandon = (): void => {
      if (terminal) terminal.ended = true;
    };
    // This request is not passed on to the VM's node, so its task runs on the node that took it.
    const { upid } = cluster.tasks.start({
      node: call.host,
      type: 'vncproxy',
      id: vmid,
      user: caller.id,
      run,
      abandon,
    });
    return {
      user: caller.id,
      ticket,
      port: String(port),
      cert: '',
      password,
      upid,
    };
  },
});

const websocket = route({
  method: 'GET',
  path: `${PATH}/vncwebsocket`,
  params: { port: required(integer({ minimum: 5900, maximum: 5999 })), vncticket: required(text({ maxLength: 512 })) },
  permission: onGuest('VM.Console'),
  handle({ cluster, caller, vmid, params }) {
    const grant = cluster.consoleGrants.get(params.vncticket);
    if (grant?.user !== caller.id || grant.guest.vmid !== vmid || grant.port !== params.port) {
      throw new PveError('permission denied - invalid PVEVNC ticket', 401, { body: 'empty' });
    }
    if (grant.used || grant.terminal?.ended || cluster.now() > grant.expires)
      fail(`connect to 'localhost:${grant.port}' failed: Connection refused`);
    return grant;
  },
});

const sendKey = route({
  method: 'PUT',
  path: `${PATH}/sendkey`,
  params: { key: required(text()) },
  permission: onGuest('VM.Console'),
  handle({ cluster, node, vmid, params }) {
    const guest = cluster.guest({ kind: 'qemu', node, vmid });
    if (!isRunning(guest)) fail(`VM ${vmid} not running`);
    pressKey(guest, params.key, cluster.now());
  },
});

export const consoleRoutes: Route[] = [proxy, websocket, sendKey];
