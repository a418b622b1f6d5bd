import { ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';

/** Every list fits on one page, so no cursor is ours. An empty one is taken for the first page. */
export function refuseCursor({ params }: { params?: { cursor?: string } }): void {
  if (params?.cursor)
    throw new ProtocolError(
      ProtocolErrorCode.InvalidParams,
      'Invalid cursor: this list has one page. Ask without one.',
    );
}
