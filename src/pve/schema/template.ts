export function partsOf(template: string): string[] {
  return template.split('/').slice(1);
}

/** Returns `node` for `{node}`, and `undefined` for a fixed part. */
export function placeholderOf(part: string): string | undefined {
  return /^\{([\w-]+)\}$/.exec(part)?.[1];
}

/** At the end of a path, Proxmox rejoins the slashes of a volume id and of a network such as 10.0.0.0/8. */
export function spansSlashes(part: string | undefined): boolean {
  return part === '{volume}' || part === '{cidr}';
}
