import { Failure } from '../../core/errors.ts';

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

function throughPowerShell([program = '', ...rest]: readonly string[]): string[] {
  const data = (text: string): string => `(d '${Buffer.from(text).toString('base64')}')`;
  // A process started this way inherits the agent's streams, so PowerShell never re-encodes them.
  const script = [
    "$ProgressPreference='SilentlyContinue'",
    'function d($s){[Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($s))}',
    '$i=New-Object Diagnostics.ProcessStartInfo',
    `$i.FileName=${data(program)}`,
    `$i.Arguments=${data(rest.map(quoteArgument).join(' '))}`,
    '$i.UseShellExecute=$false',
    'try{$p=[Diagnostics.Process]::Start($i)}catch{[Console]::Error.WriteLine($_.Exception.Message);exit 127}',
    '$p.WaitForExit()',
    'exit $p.ExitCode',
  ].join(';');
  const encoded = Buffer.from(script, 'utf16le').toString('base64');
  return ['powershell.exe', '-NoProfile', '-NonInteractive', '-InputFormat', 'None', '-EncodedCommand', encoded];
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
