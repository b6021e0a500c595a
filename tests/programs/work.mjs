// The optimising compiler, the garbage collector, exceptions, wasm, workers, ICU, zlib and OpenSSL.
import { createHash } from 'node:crypto';
import { Worker } from 'node:worker_threads';
import { gunzipSync, gzipSync } from 'node:zlib';

const rows = Array.from({ length: 30000 }, (_, n) => ({ n, text: (n * 7919).toString(36) }));
const text = JSON.stringify(rows.sort((a, b) => (a.text < b.text ? -1 : 1)));
console.log(createHash('sha256').update(gunzipSync(gzipSync(text))).digest('hex'), text.match(/"[a-f]+\d"/g).length);
const forever = (n) => forever(n + 1) + 1;
try {
  forever(0);
} catch (error) {
  console.log(error.message, new Intl.NumberFormat('de').format(1234567.891), 7n ** 90n);
}
console.log(WebAssembly.validate(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])));
new Worker('require("node:worker_threads").parentPort.postMessage(6 * 7)', { eval: true }).on('message', console.log);
