import type { Endpoint, Field, Fields } from './model.ts';

/** An object's schema with its `allOf` and `oneOf` resolved. */
export interface ObjectShape {
  /** The fields of all variants. One is required only if each variant requires it. */
  fields?: Fields;
  closed: boolean;
  variants?: Endpoint['variants'];
}

interface Choice {
  value?: string;
  shape: ObjectShape;
}

function joined(all: (Fields | undefined)[]): Fields {
  const fields = new Map<string, Field>();
  for (const [name, field] of all.flatMap((each) => Object.entries(each ?? {})))
    fields.set(name, { ...field, required: field.required ?? fields.get(name)?.required });
  return Object.fromEntries(fields);
}

export function allOf(own: ObjectShape, parts: ObjectShape[]): ObjectShape {
  const all = [own, ...parts];
  const varying = parts.find(({ variants }) => variants);
  const common = all.filter((part) => part !== varying).map(({ fields }) => fields);
  const byValue = Object.entries(varying?.variants?.parameters ?? {});
  return {
    fields: joined(all.map(({ fields }) => fields)),
    closed: own.closed || parts.every(({ closed }) => closed),
    variants: varying?.variants && {
      by: varying.variants.by,
      parameters: Object.fromEntries(byValue.map(([value, fields]) => [value, joined([...common, fields])])),
    },
  };
}

/** A field that accepts what any variant accepts, and says how the variants differ. */
function either(name: string, choices: Choice[], by = 'variant'): Field {
  const forms = choices.flatMap(({ value, shape: { fields = {} } }, index) =>
    Object.hasOwn(fields, name) ? [{ value: value ?? String(index + 1), field: fields[name] ?? {} }] : [],
  );
  const agreed = <Key extends keyof Field>(key: Key): Field[Key] =>
    new Set(forms.map(({ field }) => JSON.stringify(field[key]))).size === 1 ? forms[0]?.field[key] : undefined;
  const requiring = forms.filter(({ field }) => field.required);
  const note = (words: string, some: typeof forms): string =>
    some.length > 0 && some.length < choices.length
      ? `${words} ${by} ${some.map(({ value }) => value).join(', ')}.`
      : '';
  const prose =
    agreed('description') ??
    forms.flatMap(({ value, field }) => (field.description ? `For ${value}: ${field.description}` : [])).join(' ');
  const keys = Object.keys(forms[0]?.field ?? {}) as (keyof Field)[];
  return {
    ...Object.fromEntries(keys.map((key) => [key, agreed(key)])),
    enum: forms.every(({ field }) => field.enum)
      ? [...new Set(forms.flatMap(({ field }) => field.enum ?? []))]
      : undefined,
    required: requiring.length === choices.length || undefined,
    description:
      [note('Only for', forms), note('Required for', requiring), prose].filter(Boolean).join(' ') || undefined,
  };
}

/** `by` names the property that chooses the variant, and `chooser` is its schema. */
export function oneOf(choices: Choice[], by: string | undefined, chooser: Field): ObjectShape {
  const names = new Set(choices.flatMap(({ shape }) => Object.keys(shape.fields ?? {})));
  const fields = Object.fromEntries([...names].map((name) => [name, either(name, choices, by)]));
  const closed = choices.every(({ shape }) => shape.closed);
  if (by === undefined) return { fields, closed };
  const values = choices.flatMap(({ value }) => value ?? []);
  const choosing = {
    [by]: { ...chooser, enum: chooser.enum ?? (values.length === choices.length ? values : undefined) },
  };
  const byValue = choices.flatMap(({ value, shape }): [string, Fields][] =>
    value === undefined ? [] : [[value, { ...choosing, ...shape.fields }]],
  );
  return { fields: { ...fields, ...choosing }, closed, variants: { by, parameters: Object.fromEntries(byValue) } };
}
