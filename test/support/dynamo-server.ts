import { DynamoDBClient, type DynamoDBClientConfig } from '@aws-sdk/client-dynamodb';
import dynalite from 'dynalite';
import { type Address, host, listenOnFreePort } from './ports.ts';

export interface DynamoServer extends Address {
  endpoint: string;
  client: DynamoDBClient;
  /** Also destroys `client`. */
  stop(): Promise<void>;
}

/** A client for a test server, or for a proxy in front of one. It looks up no credentials or region. */
export function dynamoClient(address: Address, config: DynamoDBClientConfig = {}): DynamoDBClient {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  return new DynamoDBClient({
    endpoint: `http://${address.host}:${address.port}`,
    region: 'us-east-1',
    credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
    defaultsMode: 'legacy',
    ...config,
  });
}

/** Dynalite, in this process and in memory. */
export async function startDynamo(options: { createTableMs?: number } = {}): Promise<DynamoServer> {
  const server = dynalite({ createTableMs: 0, deleteTableMs: 0, updateTableMs: 0, ...options });
  const port = await listenOnFreePort(server);
  const client = dynamoClient({ host, port });
  return {
    host,
    port,
    endpoint: `http://${host}:${port}`,
    client,
    async stop() {
      client.destroy();
      await new Promise((resolve) => {
        server.close(resolve);
        server.closeAllConnections();
      });
    },
  };
}
