import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { programPath } from '../../scripts/programs.mjs';
import { host } from './ports.ts';
import { removeAfterUs } from './watchdog.ts';

/** A certificate, its key, and the authority that signed it. It serves a server or a client. */
export interface Certificate {
  files: { ca: string; cert: string; key: string };
  /** The same as text, for `tls.connect`. */
  pem: { ca: string; cert: string; key: string };
}

/** A throwaway authority. Its files go when this process ends. */
export function createAuthority() {
  const dir = mkdtempSync(join(tmpdir(), 'leasekit-certificates-'));
  removeAfterUs(dir);
  // Some servers run as another user.
  chmodSync(dir, 0o755);
  let count = 0;

  function create(subject: string, ...args: string[]) {
    const [cert, key] = [join(dir, `${++count}.crt`), join(dir, `${count}.key`)];
    const request = 'req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
    const output = ['-subj', `/CN=${subject}`, '-out', cert, '-keyout', key];
    execFileSync(programPath('openssl'), [...request, ...output, ...args], { stdio: 'pipe' });
    return { cert, key };
  }
  const ca = create('leasekit tests');

  return {
    file: ca.cert,
    /** `names` are those that it is valid for. PostgreSQL takes `subject` as the role. */
    issue({ names = `IP:${host}`, subject = 'test' } = {}): Certificate {
      const extensions = ['-addext', `subjectAltName=${names}`, '-addext', 'basicConstraints=CA:FALSE'];
      const files = { ca: ca.cert, ...create(subject, '-CA', ca.cert, '-CAkey', ca.key, ...extensions) };
      const read = (name: keyof typeof files) => readFileSync(files[name], 'utf8');
      return { files, pem: { ca: read('ca'), cert: read('cert'), key: read('key') } };
    },
  };
}
