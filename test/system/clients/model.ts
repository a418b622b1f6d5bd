import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { ToolCall, Wire } from './wires.ts';

/** What the model was given in answer to a call. */
export interface Given {
  text: string;
  /** Each image in the conversation, as base64. */
  images: string[];
}

/** Yields the model's calls, and is resumed with what the client made of each result. */
export type Script = Generator<Omit<ToolCall, 'id'>, void, Given>;

const PNG = /iVBORw0KGgo[\w+/=]+/g;

/** Plays a script in place of a model. */
export async function startModel(wire: Wire, script: Script) {
  let last: ToolCall | undefined;
  let count = 0;

  function next(body: string) {
    const request = JSON.parse(body || '{}');
    // Clients also ask for titles and the like, without the tools.
    if (!request.tools?.length) return undefined;
    const result = last && wire.resultOf(request, last);
    // A client that repeats a request gets the same answer.
    if (last && result === undefined) return last;
    const images = wire.imagesIn(request).flatMap((image) => image.match(PNG) ?? []);
    const step = script.next({ text: result ?? '', images });
    last = step.done ? undefined : { ...step.value, id: `call_${++count}` };
    return last;
  }

  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (!wire.path.test(request.url ?? '')) return void response.writeHead(404).end();
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    for (const event of wire.answer(next(body)))
      response.write(`${'type' in event ? `event: ${String(event.type)}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
