import {
  CLIENT_CAPABILITIES_META_KEY,
  type InputRequiredResult,
  inputRequired,
  type McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type ServerContext,
} from '@modelcontextprotocol/server';
import * as z from 'zod';
import { CONFIRMATION_LASTS_MS } from '../core/policy.ts';
import type { Person, Verdict } from '../guard/confirmation.ts';
import { clientNameOf } from './client-limits.ts';

/**
 * The form has a checkbox, since some clients accept an empty form unseen, and others tick a box that has no default.
 */
const FORM = {
  type: 'object' as const,
  properties: {
    confirm: { type: 'boolean' as const, title: 'Go ahead', description: 'Make this change', default: false },
  },
  required: ['confirm'],
};

const yes = z.object({ action: z.literal('accept'), content: z.object({ confirm: z.literal(true) }) });
const answer = z.object({ action: z.enum(['accept', 'decline', 'cancel']) });
const capabilities = z.object({ elicitation: z.object({ form: z.unknown().optional(), url: z.unknown().optional() }) });
const cannotAsk = z.object({ code: z.literal([ProtocolErrorCode.MethodNotFound, ProtocolErrorCode.InvalidParams]) });

function showsForms(declared: unknown): boolean {
  const elicitation = capabilities.safeParse(declared).data?.elicitation;
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}

function verdictOf(given: unknown, client: string | undefined): Verdict {
  if (yes.safeParse(given).success) return 'yes';
  const action = answer.safeParse(given).data?.action;
  // Codex declines without asking anyone when its approval policy is `never`.
  return action === 'cancel' || (action === 'decline' && client === 'codex-mcp-client') ? 'unanswered' : 'no';
}

/** A retry that lacks the answer counts as a first call, so the question is asked again. */
function answerIn(request: ServerContext['mcpReq'], client: string | undefined): Person['answered'] {
  const token = request.requestState();
  const given = request.inputResponses?.confirm;
  if (typeof token !== 'string') return undefined;
  if (given === undefined && !request.droppedInputResponseKeys?.includes('confirm')) return undefined;
  if (!answer.safeParse(given).success) {
    const message = 'Nothing was done: inputResponses.confirm needs an action of accept, decline or cancel.';
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
  }
  return { token, verdict: verdictOf(given, client) };
}

/** Returns a way to ask the user, if the client supports elicitation. */
export function personOf(mcp: McpServer, context: ServerContext): Person | undefined {
  const { mcpReq } = context;
  const client = clientNameOf(mcp, context);
  const envelope: Record<string, unknown> = { ...mcpReq.envelope };
  const declaredNow = envelope[CLIENT_CAPABILITIES_META_KEY];
  if (declaredNow !== undefined) {
    // From 2026-07-28 on, the question is the call's result, and the client calls again with the answer.
    const answered = answerIn(mcpReq, client);
    return showsForms(declaredNow) ? { answered, ask: () => Promise.resolve('later') } : undefined;
  }
  if (!showsForms(mcp.server.getClientCapabilities())) return undefined;
  return {
    async ask(message) {
      const request = { method: 'elicitation/create' as const, params: { message, requestedSchema: FORM } };
      try {
        return verdictOf(await mcpReq.send(request, { signal: mcpReq.signal, timeout: CONFIRMATION_LASTS_MS }), client);
      } catch (error) {
        // No answer counts as no. Falling back to a confirm value would let the model decide.
        return cannotAsk.safeParse(error).success ? 'unavailable' : 'unanswered';
      }
    },
  };
}

export function questionResult(message: string, token: string): InputRequiredResult {
  return inputRequired({
    inputRequests: { confirm: inputRequired.elicit({ message, requestedSchema: FORM }) },
    requestState: token,
  });
}
