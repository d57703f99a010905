import { startRedis } from './redis-server.ts';

process.once('message', async () => {
  const { dir, port } = await startRedis();
  process.send?.({ dir, port });
});
