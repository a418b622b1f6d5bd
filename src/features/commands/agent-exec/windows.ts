import { Failure } from '../../../core/errors.ts';

/** Windows allows 32,767 characters in a command line. */
const MAX_COMMAND_LINE = 32_000;

/** Quotes one argument so that the Microsoft C runtime reads it back unchanged. */
function quoteArgument(argument: string): string {
  if (/^[^\s"]+$/.test(argument)) return argument;
  // Backslashes are special only before a quote, our closing one included.
  const escaped = argument.replace(
    /(\\*)("|$)/g,
    (_run, slashes: string, quote: string) => slashes + slashes + (quote && '\\"'),
  );
  return `"${escaped}"`;
}

/** Any text as an ASCII expression, for a script given to `powerShellArgv`. */
export function powerShellText(text: string): string {
  return `(d '${Buffer.from(text).toString('base64')}')`;
}

export function powerShellArgv(statements: readonly string[]): string[] {
  const script = [
    "$ProgressPreference='SilentlyContinue'",
    'function d($s){[Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($s))}',
    ...statements,
  ].join(';');
  const encoded = Buffer.from(script, 'utf16le').toString('base64');
  return ['powershell.exe', '-NoProfile', '-NonInteractive', '-InputFormat', 'None', '-EncodedCommand', encoded];
}

function throughPowerShell([program = '', ...rest]: readonly string[]): string[] {
  // A process started this way inherits the agent's streams, so PowerShell never re-encodes them.
  return powerShellArgv([
    '$i=New-Object Diagnostics.ProcessStartInfo',
    `$i.FileName=${powerShellText(program)}`,
    `$i.Arguments=${powerShellText(rest.map(quoteArgument).join(' '))}`,
    '$i.UseShellExecute=$false',
    'try{$p=[Diagnostics.Process]::Start($i)}catch{[Console]::Error.WriteLine($_.Exception.Message);exit 127}',
    '$p.WaitForExit()',
    'exit $p.ExitCode',
  ]);
}

/** The argv to give the agent of a Windows guest: ASCII only, whatever `command` holds. */
export function windowsArgv(command: readonly string[]): string[] {
  const argv = command.some((argument) => /[^\x01-\x7f]/.test(argument)) ? throughPowerShell(command) : [...command];
  if (argv.join(' ').length > MAX_COMMAND_LINE) {
    throw new Failure(
      'invalid_input',
      'command is too long for a Windows command line. Pass large text as input_data.',
    );
  }
  return argv;
}
