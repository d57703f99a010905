import { redisStore } from '../../../src/stores/redis/store.ts';
import { connect } from '../../support/redis-clients.ts';

const { clientName, target, moment } = JSON.parse(process.argv[2]);
const { client, close } = await connect(clientName, target);
const store = redisStore(client);
const { ready } = store.bus.subscribe('channel', () => {});
if (moment === 'while connecting') ready.catch(() => {});
else await ready;
if (moment === 'in an outage' || moment === 'on a silent server') {
  process.send('subscribed');
  await new Promise((resolve) => process.once('message', resolve));
  store.bus.reconnect();
  // Lets the clients get into their attempts to reconnect.
  await new Promise((resolve) => setTimeout(resolve, 300));
}
await close();
console.log('closed');
