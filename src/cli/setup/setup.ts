export function setupCommand(_args: string[]): Promise<void> {
  throw new Error('setup is not built yet');
}
