import type { Address } from './address.ts';

const UNTRUSTED = /self.signed|unable to (verify the first|get local issuer) certificate/;
const UNTRUSTED_BY_GLIDE = /UnknownIssuer/;
const HUNG_UP = /ECONNRESET|EPIPE|Connection is closed|closed unexpectedly|unexpectedly terminated/;
/** A plain Redis takes a handshake for an unfinished command, and mostly waits for the rest. */
const NO_HANDSHAKE =
  /No answer|wrong version number|packet length too long|corrupt message|before secure TLS/;

/** What to try after a failure to connect. A mismatch over TLS shows only as a hang-up or as silence. */
export function tlsAdvice({ kind, tls }: Address, message: string): string | undefined {
  if (UNTRUSTED.test(message)) {
    const setting = kind === 'postgres' ? "the URL's sslrootcert" : 'NODE_EXTRA_CA_CERTS';
    return `To trust a private authority, name its file in ${setting}.`;
  }
  if (UNTRUSTED_BY_GLIDE.test(message)) {
    return 'To trust a private authority with GLIDE, name its file in SSL_CERT_FILE.';
  }
  if (kind === 'postgres' && message.includes('no encryption')) {
    return 'If the server requires TLS, add ?sslmode=verify-full.';
  }
  if (kind !== 'redis') return undefined;
  if (!tls) return HUNG_UP.test(message) ? 'If the server requires TLS, use rediss://.' : undefined;
  if (HUNG_UP.test(message) || message.includes('certificate required')) {
    return 'The server may require a client certificate, which this command cannot present.';
  }
  return NO_HANDSHAKE.test(message) ? 'Check that this port speaks TLS.' : undefined;
}
