export type Log = (level: 'info' | 'warn' | 'error', event: string, fields?: Record<string, unknown>) => void;

/** One JSON object a line, like the journal records that share the stream. */
export function jsonLog(write: (line: string) => void): Log {
  return (level, event, fields) => write(JSON.stringify({ time: new Date().toISOString(), level, event, ...fields }));
}
