import { Failure } from '../../../core/errors.ts';
import { BLOCK, KEPT_BYTES } from '../../../jobs/command-output.ts';

/**
 * Every Unix command goes through this script, with its arguments as data.
 *
 * - `exec` finds only programs, never builtins, and turns a missing one into exit 127.
 * - Arguments arrive in ASCII and are decoded by `printf %b`; the dot protects final newlines.
 * - `keep` holds head and tail in pipes and memory. The first `dd` makes whole blocks, so that the second takes an
 *   exact count. The tail is one byte longer than we keep, which is how we know that something was dropped.
 * - The exit code travels on descriptor 4, past the pipes. The shell's own "Killed" goes nowhere.
 */
const LAUNCHER = String.raw`for _a do shift; case $_a in *\\*) _a=$(printf %b. "$_a"); _a=${'${_a%.}'};; esac; set -- "$@" "$_a"; done
{ command -v dd && command -v tail; } >/dev/null 2>&1 || exec "$@"
keep() { { dd ibs=65536 obs=${BLOCK} || cat; } | { dd bs=${BLOCK} count=${KEPT_BYTES / BLOCK}; tail -c ${KEPT_BYTES + 1} || cat; }; }
exec 3>&1
_s=$({ { { (exec "$@" 2>&1 >&5 3>&- 4>&- 5>&-); echo $? >&4; } 2>/dev/null | keep >&2 2>/dev/null; } 5>&1 | keep >&3 2>/dev/null; } 4>&1)
exit "${'${_s:-137}'}"`;

/** This is just under Linux's limit for one argument, and well under Proxmox's for a request. */
const MAX_ENCODED_BYTES = 131_000;

function encodeArgument(argument: string): string {
  const octal = (byte: number): string => `\\0${byte.toString(8).padStart(3, '0')}`;
  return argument.replace(/[^\t\n -[\]-~]+/g, (run) => [...Buffer.from(run)].map(octal).join(''));
}

/** The argv to give the agent of a Unix guest: ASCII only, whatever `command` holds. */
export function unixArgv(command: readonly string[]): string[] {
  const encoded = command.map(encodeArgument);
  const size = encoded.reduce((sum, argument) => sum + argument.length + 1, 0);
  if (size > MAX_ENCODED_BYTES) {
    throw new Failure(
      'invalid_input',
      `command is too long: ${size} bytes once encoded, of at most ${MAX_ENCODED_BYTES}. Pass large text as input_data.`,
    );
  }
  return ['/bin/sh', '-c', LAUNCHER, 'pve-mcp', ...encoded];
}
