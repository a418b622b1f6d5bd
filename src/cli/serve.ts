export function serveCommand(_args: string[]): Promise<void> {
  throw new Error('serve is not built yet');
}
