/** A program to run over SSH: on a node, or in one of its containers. */
export interface SshCall {
  node: string;
  container?: number;
  argv: readonly string[];
  stdin?: Buffer;
}

/** `unreachable` means that no connection was made. After `dropped`, the command may have run. */
export type SshReply = { exitCode: number; stdout: Buffer; stderr: Buffer } | 'unreachable' | 'dropped';

export interface Printed {
  lines?: readonly string[];
  stderr?: string;
  exitCode?: number;
}
