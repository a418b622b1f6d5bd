import { formatDuration } from '../../core/units.ts';
import { isSmartTerminal, painter } from '../common/terminal.ts';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 100;
const BAR_CELLS = 20;
const ERASE_LINE = '\r\x1b[K';

/** One line of stderr that shows what is being waited for. It draws only on a terminal. */
export class ProgressBar {
  readonly #began = Date.now();
  #message = '';
  #frame = 0;
  #timer?: NodeJS.Timeout;

  /** A message that ends in a percentage gets a bar. */
  show(message: string): void {
    this.#message = message.replace(/\s+/g, ' ');
    if (isSmartTerminal(process.stderr)) this.#timer ??= setInterval(() => this.#draw(), FRAME_MS).unref();
  }

  /** Erases the line until the next `show`. */
  clear(): void {
    clearInterval(this.#timer);
    if (this.#frame > 0) process.stderr.write(ERASE_LINE);
    [this.#timer, this.#frame] = [undefined, 0];
  }

  #draw(): void {
    const paint = painter(process.stderr);
    const [, doing = this.#message, percent] = /^(.*): (\d+)%$/.exec(this.#message) ?? [];
    const filled = Math.min(BAR_CELLS, Math.round((Number(percent) / 100) * BAR_CELLS));
    const bar = percent ? ` ${'█'.repeat(filled)}${'░'.repeat(BAR_CELLS - filled)} ${percent.padStart(3)}%` : '';
    const lead = `${FRAMES[this.#frame++ % FRAMES.length]}${bar}`;
    const elapsed = formatDuration((Date.now() - this.#began) / 1000);
    // A line that wraps cannot be erased.
    const room = Math.max(0, (process.stderr.columns || 80) - lead.length - elapsed.length - 3);
    const shown = doing.length > room ? `${doing.slice(0, Math.max(0, room - 1))}…` : doing;
    process.stderr.write(`${ERASE_LINE}${paint('cyan', lead)} ${shown} ${paint('dim', elapsed)}`);
  }
}
