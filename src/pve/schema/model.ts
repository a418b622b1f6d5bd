import type { Method } from '../request.ts';

export type Fields = Readonly<Record<string, Field>>;

/** A parameter, a key of a property string, or a field of a result. */
export interface Field {
  type?: string;
  description?: string;
  required?: true;
  default?: string;
  enum?: string[];
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  /** A Perl pattern. It is only displayed, never evaluated. */
  pattern?: string;
  /** The name of a format that only Proxmox can check, such as `pve-node`. */
  format?: string;
  /** How a value is written, such as `<ip>[/<prefix>]`. */
  syntax?: string;
  /** A parameter that must come with this one. */
  requires?: string;
  /** The keys of a property string, where the schema spells them out. */
  keys?: Fields;
  /** This key's name may be left out of the property string. */
  defaultKey?: true;
  /** The key that this one stands for. */
  alias?: string;
  /** The key that takes this key's name as its value: `virtio=MAC` is `model=virtio,macaddr=MAC`. */
  keyAlias?: string;
  items?: Field;
  /** The fields of an object. */
  fields?: Fields;
}

export interface Endpoint {
  method: Method;
  /** A template, such as `/nodes/{node}/status`. */
  path: string;
  /** The name of Proxmox's handler, such as `create_rule`. */
  name: string;
  description: string;
  /** Includes the path's parameters. `net[n]` stands for `net0`, `net1` and so on. */
  parameters: Fields;
  /** Where the parameters depend on the value of one of them, `by`: all that each value takes. */
  variants?: { by: string; parameters: Readonly<Record<string, Fields>> };
  /** Parameters that are not listed are refused. */
  closed: boolean;
  privileges: string;
  allowsTokens: boolean;
  returns: Field;
  /** It only lists the paths below it. */
  directory: boolean;
}

export type Schema = readonly Endpoint[];

/** Looks only at own keys, so that a name such as `constructor` is not taken for a parameter. */
export function fieldNamed(fields: Fields, name: string): Field | undefined {
  const key = [name, name.replace(/(?<!\d)(0|[1-9]\d*)$/, '[n]')].find((key) => Object.hasOwn(fields, key));
  return key === undefined ? undefined : fields[key];
}
