import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import { isRunning, type SimGuest, type SimScreen } from './guest.ts';
import type { Worker } from './tasks.ts';

const LINGER_MS = 10_000;
const FIRST_CONNECTION_MS = 20_000;
/** QEMU serves one client of a serial socket, and the kernel lets two more connect and wait. */
const CONNECTED_AT_ONCE = 3;

/** A `vncterm` that runs `qm terminal`, which is what `vncproxy` starts for a VM whose display is a serial port. */
export class SerialTerminal {
  /** All that it has shown. */
  text = '';
  ended = false;

  /** Keys that have not reached the guest yet. They still do after the terminal has ended. */
  private readonly unread: string[] = [];
  private hasStarted = false;
  private viewer?: { left: Promise<void>; close(): void };

  constructor(private readonly guest: SimGuest) {}

  async run(cluster: Cluster, worker: Worker, port: string): Promise<void> {
    const began = cluster.now();
    try {
      await worker.sleep(cluster.timings.terminal);
      if (this.guest.config[port] !== 'socket') fail(`serial interface '${port}' is not configured`);
      if (!isRunning(this.guest)) fail(`VM ${this.guest.vmid} not running`);
      this.text += `starting serial terminal on interface ${port}\n`;
      this.hasStarted = true;
      this.deliver();
      while (!this.viewer && cluster.now() - began < FIRST_CONNECTION_MS) await worker.sleep(1000);
      if (!this.viewer) return;
      await this.viewer.left;
      await worker.sleep(LINGER_MS);
    } finally {
      this.ended = true;
      this.viewer?.close();
      for (const terminal of this.guest.terminals) terminal.deliver();
    }
  }

  /** Returns the function to call when the viewer has gone. */
  attach(close: () => void): () => void {
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    this.viewer = { left, close };
    return leave;
  }

  /** Until the socket is connected, the pseudo-terminal echoes each key itself. */
  press(key: string): void {
    if (!this.hasStarted || this.ahead() >= CONNECTED_AT_ONCE) this.text += key;
    this.unread.push(key);
    this.deliver();
  }

  /** Each character is a lit cell, and so is the cursor. */
  screen(): SimScreen {
    const lines = `${this.text}_`.split('\n').slice(-25);
    return { width: 744, height: 400, pixel: (x, y) => (lines[y >> 4]?.[x >> 3]?.trim() ? 0xaaaaaa : 0) };
  }

  private ahead(): number {
    const { terminals } = this.guest;
    return terminals.slice(0, terminals.indexOf(this)).filter(({ ended }) => !ended).length;
  }

  private deliver(): void {
    if (!this.hasStarted || this.ahead() > 0) return;
    const keys = this.unread.splice(0);
    this.guest.typed.push(...keys);
    if (!this.ended && this.guest.echoesKeys) this.text += keys.join('');
  }
}
