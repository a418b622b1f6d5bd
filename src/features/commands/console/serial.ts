import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { fromNode, nodesOf } from '../../../cluster/gaps.ts';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { getTasks, type TaskRow } from '../../../pve/api/tasks.ts';
import type { Picture } from '../../../pve/console/picture.ts';
import type { VmConsole } from '../../../pve/console-connection.ts';
import { parseUpid } from '../../../pve/upid.ts';

// For a serial display, Proxmox starts a terminal program for each viewer. QEMU serves one of them at a time, and the
// others wait with a screen that stays empty, keeping their keys for later.

/** A terminal keeps the port for 10 s after its viewer has left. */
const LINGER_MS = 11_000;
/** One that nobody connects to keeps it for 20 s. */
const HELD_MS = 22_000;
const START_MS = 10_000;
const POLL_MS = 400;
/** The terminal turns its own echo off just after it has printed its first line. */
const ATTACH_MS = 1000;
/** An empty screen has the text cursor and the mouse pointer in its top left corner. */
const CURSOR_PIXELS = 16;

function isEmpty({ width, height, rgb }: Picture): boolean {
  const blank = Buffer.alloc(Math.max(0, width - CURSOR_PIXELS) * 3, rgb.subarray(-3));
  for (let y = 0; y < height; y++)
    if (!blank.equals(rgb.subarray((y * width + CURSOR_PIXELS) * 3, (y + 1) * width * 3))) return false;
  return true;
}

/** Waits for the VM's earlier consoles to end, and returns one that does not. */
async function awaitTurn(context: Context, { vmid, node: home }: GuestSummary, own = ''): Promise<TaskRow | undefined> {
  const { api, clock, signal } = context;
  const { node: ownNode = home, started = Infinity } = parseUpid(own) ?? {};
  const isAhead = ({ upid, type, starttime, endtime }: TaskRow): boolean =>
    /^(vnc|term)proxy$/.test(type) && !endtime && (starttime < started || (starttime === started && upid < own));
  const readAhead = async (node: string): Promise<TaskRow[]> =>
    (await getTasks(api, node, { vmid, source: 'active', limit: 100 }, OPTIONAL_READ_MS)).filter(isAhead);

  const began = clock.now();
  // A console's task runs on the node that took the request, which need not be the VM's.
  const inventory = await readInventory(context, { ask: 'none' });
  const nodes = nodesOf({ inventory });
  const lists = await Promise.all(nodes.map((node) => fromNode(inventory, node, () => readAhead(node))));
  // If our own earlier console cannot be looked for, it is given time to end.
  if (lists[nodes.indexOf(ownNode)] instanceof Failure) await clock.sleep(LINGER_MS, signal);
  for (const [index, node] of nodes.entries()) {
    const first = lists[index];
    let [holder] = first instanceof Failure ? [] : (first ?? []);
    while (holder) {
      if (clock.now() - began >= HELD_MS) return holder;
      context.progress('waiting for an earlier console to release the serial port');
      await clock.sleep(POLL_MS, signal);
      const now = await attempt(readAhead(node));
      if (!(now instanceof Failure)) [holder] = now;
    }
  }
  return undefined;
}

/** Waits until the terminal is connected to the VM's serial port. Returns why it is not, if it is not. */
export async function awaitTerminal(
  context: Context,
  guest: GuestSummary,
  screen: VmConsole,
): Promise<Failure | undefined> {
  const { clock, signal } = context;
  const holder = await awaitTurn(context, guest, screen.task);
  if (holder) {
    const user = parseUpid(holder.upid)?.user ?? 'another user';
    return new Failure(
      'conflict',
      `${user} has the console of ${label(guest)} open, and its serial port serves one console at a time. Try again when that one is closed.`,
    );
  }
  const deadline = clock.now() + START_MS;
  while (isEmpty(await screen.capture())) {
    if (clock.now() >= deadline) {
      return new Failure(
        'unreachable',
        `the serial terminal of ${label(guest)} did not start within ${START_MS / 1000} s. Check that ${guest.node} is not overloaded and that the other nodes reach it over SSH, and try again.`,
      );
    }
    await clock.sleep(POLL_MS, signal);
  }
  await clock.sleep(ATTACH_MS, signal);
  return undefined;
}
