// The build gives the SDK this file in place of its `_shims`, which load Ajv at every start. The SDK needs Ajv only for
// `elicitInput` and `fromJsonSchema`, and we check all that comes from a client with zod.

export class DefaultJsonSchemaValidator {
  getValidator(): never {
    throw new Error('this build has no JSON Schema validator: see src/mcp/sdk-shims.ts');
  }
}

export const { process } = globalThis;
