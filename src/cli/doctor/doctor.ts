export function doctorCommand(_args: string[]): Promise<void> {
  throw new Error('doctor is not built yet');
}
