export interface ToolCall {
  id: string;
  tool: string;
  args: Record<string, unknown>;
}

/** As much of a model's streaming API as it takes to call a tool and read the result. */
export interface Wire {
  path: RegExp;
  /** The events of an answer that makes the call, or else ends the turn. */
  answer(call?: ToolCall): object[];
  /** All the text that a request gives the model for the call. */
  resultOf(request: unknown, call: ToolCall): string | undefined;
  /** The parts of a request that the API takes as images. Base64 in a text part is no image. */
  imagesIn(request: unknown): string[];
}

type Part = Record<string, unknown>;

function partsOf(value: unknown): Part[] {
  if (typeof value !== 'object' || value === null) return [];
  return [value as Part, ...Object.values(value).flatMap(partsOf)];
}

function textIn(content: unknown) {
  if (content === undefined || typeof content === 'string') return content;
  return partsOf(content)
    .flatMap(({ text }) => (typeof text === 'string' ? text : []))
    .join('\n');
}

const partsWhere = (matches: (part: Part) => boolean) => (request: unknown) =>
  partsOf(request)
    .filter(matches)
    .map((part) => JSON.stringify(part));

const END = 'That is all.';

export const ANTHROPIC: Wire = {
  path: /^\/v1\/messages(\?|$)/,
  answer(call) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = {
      id: `msg_${call?.id}`,
      type: 'message',
      role: 'assistant',
      model: 'stand-in',
      content: [],
      usage,
    };
    const [content_block, delta] = call
      ? [
          { type: 'tool_use', id: call.id, name: call.tool.replace(/^pve_/, 'mcp__proxmox__$&'), input: {} },
          { type: 'input_json_delta', partial_json: JSON.stringify(call.args) },
        ]
      : [
          { type: 'text', text: '' },
          { type: 'text_delta', text: END },
        ];
    return [
      { type: 'message_start', message },
      { type: 'content_block_start', index: 0, content_block },
      { type: 'content_block_delta', index: 0, delta },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage },
      { type: 'message_stop' },
    ];
  },
  resultOf: (request, { id }) => textIn(partsOf(request).find((part) => part.tool_use_id === id)?.content),
  imagesIn: partsWhere(({ type }) => type === 'image'),
};

export const RESPONSES: Wire = {
  path: /^\/v1\/responses$/,
  answer(call) {
    const item = call
      ? {
          type: 'function_call',
          call_id: call.id,
          namespace: 'mcp__proxmox',
          name: call.tool,
          arguments: JSON.stringify(call.args),
        }
      : { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: END }] };
    const response = { id: `resp_${call?.id}` };
    return [
      { type: 'response.created', response },
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response },
    ];
  },
  resultOf: (request, { id }) =>
    textIn(partsOf(request).find((part) => part.type === 'function_call_output' && part.call_id === id)?.output),
  imagesIn: partsWhere(({ type }) => type === 'input_image'),
};

export const GEMINI: Wire = {
  path: /:streamGenerateContent/,
  answer(call) {
    // Gemini CLI adds this parameter to every tool, and passes it on.
    const args = { ...call?.args, wait_for_previous: true };
    const part = call ? { functionCall: { id: call.id, name: `mcp_proxmox_${call.tool}`, args } } : { text: END };
    return [{ candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] }];
  },
  resultOf(request, { id }) {
    const found = partsOf(request).find((part) => part.response && String(part.id).endsWith(id));
    return found && Object.values(found.response as Part).join('\n');
  },
  imagesIn: partsWhere(({ mimeType }) => mimeType === 'image/png'),
};

export const CHAT_COMPLETIONS: Wire = {
  path: /^\/v1\/chat\/completions$/,
  answer(call) {
    const called = call && { name: `proxmox_${call.tool}`, arguments: JSON.stringify(call.args) };
    const delta = call
      ? { tool_calls: [{ index: 0, id: call.id, type: 'function', function: called }] }
      : { content: END };
    return [
      { choices: [{ index: 0, delta: { role: 'assistant', ...delta } }] },
      { choices: [{ index: 0, delta: {}, finish_reason: call ? 'tool_calls' : 'stop' }] },
    ];
  },
  resultOf: (request, { id }) => textIn(partsOf(request).find((part) => part.tool_call_id === id)?.content),
  imagesIn: partsWhere(({ type }) => type === 'image_url'),
};
