import { Failure } from '../../core/errors.ts';
import type { ApiRequest } from '../../pve/request.ts';
import { validate } from '../../pve/schema/validate.ts';
import type { Context } from '../context.ts';
import { loadSchema } from './load.ts';

/** Validates a request against the cluster's own schema, and gives it back with its values repaired. */
export async function checkRequest(context: Context, request: ApiRequest): Promise<ApiRequest> {
  const schema = await loadSchema(context);
  if (!(schema instanceof Failure)) return validate(schema, request);
  context.warn(`the request could not be checked against the API schema: ${schema.message}`);
  return request;
}
