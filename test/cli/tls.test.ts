import { describe, expect, test } from 'vitest';
import { started, useServer } from '../stores/redis/setups.ts';
import { createAuthority } from '../support/certificates.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { startRedis } from '../support/redis-server.ts';
import { installCommand } from './command.ts';

const { leasekit, project } = installCommand();
const authority = createAuthority();
const tls = authority.issue();
const password = 'qzx7319';
const args = ['--requirepass', password];

const servers = useServer(async () => {
  const all = await Promise.all([
    startRedis({ tls, args }),
    startRedis({ args }),
    startRedis({ tls, args: [...args, '--tls-auth-clients', 'yes'] }),
    startCluster({ tls, args }),
    startCluster({ tls, args }),
  ]);
  const [secure, plain, mutual, cluster, misnamed] = all;
  const { cert, key } = authority.issue({ names: 'DNS:other.invalid' }).files;
  for (const node of misnamed.nodes.slice(1))
    await node.command('CONFIG', 'SET', 'tls-cert-file', cert, 'tls-key-file', key);
  return { secure, plain, mutual, cluster, misnamed, stop: () => Promise.all(all.map(({ stop }) => stop())) };
});

const urlOf = ({ host, port }, scheme = 'rediss') => `${scheme}://:${password}@${host}:${port}`;

async function expectLock(url, options, ...flags) {
  const line = ['run', 'job', '--url', url, '--timeout', '20s', ...flags, '--', 'echo', 'ran'];
  expect(await leasekit(line, options)).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
}

async function expectUnavailable(url, message, options, timeout = '20s') {
  const line = ['invalidate', ...'abcdefgh', '--prefix', 'p', '--url', url, '--timeout', timeout];
  const result = await leasekit(line, options);
  expect(result).toEqual({ code: 69, stdout: '', stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toContain(password);
}

describe.each([
  ['ioredis', 'NODE_EXTRA_CA_CERTS'],
  ['iovalkey', 'NODE_EXTRA_CA_CERTS'],
  ['redis', 'NODE_EXTRA_CA_CERTS'],
  ['@valkey/valkey-glide', 'SSL_CERT_FILE'],
])('with only %s in the project', (client, variable) => {
  const cwd = project(client);
  const trusting = { cwd, env: { [variable]: authority.file } };

  test(`one node and a Cluster work with the authority in ${variable}`, async () => {
    await Promise.all([
      expectLock(urlOf(servers().secure, 'valkeys'), trusting),
      expectLock(urlOf(servers().cluster.nodes[1]), trusting),
    ]);
  });

  test('a certificate from an unknown authority, or for another name, is refused', async () => {
    await Promise.all([
      expectUnavailable(urlOf(servers().secure), variable, { cwd }),
      expectUnavailable(urlOf(servers().misnamed.nodes[1]), /does not match|not valid for name/, trusting),
    ]);
  });

  test('a hang-up or silence that comes of a mismatch over TLS is explained', async () => {
    await Promise.all([
      expectUnavailable(urlOf(servers().secure, 'redis'), 'requires TLS, use rediss://', trusting),
      expectUnavailable(urlOf(servers().plain), 'this port speaks TLS', trusting, '500ms'),
      expectUnavailable(urlOf(servers().mutual), 'client certificate', trusting),
    ]);
  });
});

test("a bad certificate on a Cluster's other nodes is named", async () => {
  const url = urlOf(servers().misnamed.nodes[0]);
  const env = { NODE_EXTRA_CA_CERTS: authority.file };
  const message = /A node of the Cluster failed: .*does not match/;
  await Promise.all(
    ['ioredis', 'redis'].map((client) =>
      expectUnavailable(url, message, { cwd: project(client), env }, '3s'),
    ),
  );
});

test('PostgreSQL takes its TLS settings from the URL', async () => {
  const server = await started(startPostgres({ tls }));
  await server.query(`CREATE ROLE app LOGIN SUPERUSER PASSWORD '${password}'`);
  const { ca, cert, key } = authority.issue({ subject: 'app' }).files;
  const url = server.url.replace('postgres@', `app:${password}@`);
  const verified = `${url}?sslmode=verify-full`;
  await Promise.all([
    expectUnavailable(url, 'sslmode=verify-full', {}),
    expectUnavailable(verified, /self.signed.*sslrootcert/s, {}),
    expectUnavailable(verified, 'client certificate', { env: { NODE_EXTRA_CA_CERTS: ca } }),
    expectLock(`${verified}&sslrootcert=${ca}&sslcert=${cert}&sslkey=${key}`, {}, '--create-tables'),
  ]);
});
