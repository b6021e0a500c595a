// Stores the profiles that pages post. It is a request handler for Node's `http`, Express and the like, and a server:
//
//   node receiver.mjs FOLDER [PORT [ADDRESS]]

import { createHash } from "node:crypto";
import fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {import("node:http").ServerResponse} Response */

export const MAGIC = Buffer.from("\x89IPROF\r\n", "latin1");
export const HEADER_SIZE = 144;
/** The header of a post, and its note: a tag, the visit, the sequence, the catalog's key, and two lengths. */
const OPENING_SIZE = 192;
/** What a file takes on disk at the least. */
const BLOCK_SIZE = 4096;
const RECOUNT_INTERVAL_MS = 60_000;
/** So many of the largest posts may be arriving at one time. */
const POSTS_IN_MEMORY = 8;

/** @param {Buffer} start */
function noteOf(start) {
  if (start.length < OPENING_SIZE || start.toString("latin1", HEADER_SIZE, HEADER_SIZE + 8) !== "post\0\0\0\0") return;
  const [visit, sequence, key, length] = [1, 2, 3, 4].map((n) => start.readBigUInt64LE(HEADER_SIZE + 8 * n));
  // A post without names relies on an earlier one with them, and so must not replace that.
  return { stem: `${visit.toString(16).padStart(16, "0")}${key ? ".named" : ""}`, sequence, length: Number(length) };
}

/** @param {string} path */
function storedSequence(path) {
  const [fd, start] = [fs.openSync(path, "r"), Buffer.alloc(OPENING_SIZE)];
  try {
    return noteOf(start.subarray(0, fs.readSync(fd, start)))?.sequence ?? -1n;
  } finally {
    fs.closeSync(fd);
  }
}

/**
 * Keeps the latest post of each visit. Nothing that a request says, but for the number of its visit, goes into a name.
 * @param {{folder: string, maxPostBytes?: number, maxFolderBytes?: number}} options
 * @returns {(request: Request, response: Response) => void}
 */
export function receiver({ folder, maxPostBytes = 16 << 20, maxFolderBytes = 1 << 30 }) {
  const sizeOf = (/** @type {string} */ path) => {
    const file = fs.statSync(path, { throwIfNoEntry: false });
    return file ? Math.max(BLOCK_SIZE, file.size) : 0;
  };
  let [used, countedAt, arriving] = [Infinity, -Infinity, 0];

  /** Files may have been merged and removed since the folder was last found full. */
  function hasRoom(/** @type {number} */ growth) {
    if (used + growth > maxFolderBytes && Date.now() - countedAt > RECOUNT_INTERVAL_MS) {
      used = fs.readdirSync(folder).reduce((sum, name) => sum + sizeOf(join(folder, name)), 0);
      countedAt = Date.now();
    }
    return used + growth <= maxFolderBytes;
  }

  /** @type {(body: Buffer) => [number, string?]} */
  function store(body) {
    const note = noteOf(body);
    const isWhole = body.length >= HEADER_SIZE && (!note || note.length === body.length);
    if (!isWhole || !MAGIC.equals(body.subarray(0, MAGIC.length))) return [400, "this is not a whole profile"];
    const path = join(folder, `${note?.stem ?? createHash("sha256").update(body).digest("hex").slice(0, 32)}.iprof`);
    const replaced = sizeOf(path);
    if (replaced && (!note || storedSequence(path) >= note.sequence)) return [204];
    fs.mkdirSync(folder, { recursive: true });
    const growth = Math.max(BLOCK_SIZE, body.length) - replaced;
    if (!hasRoom(growth)) return [507, `the folder of profiles is at its limit of ${maxFolderBytes} bytes`];
    const unfinished = join(folder, `.${process.pid}.part`);
    fs.writeFileSync(unfinished, body);
    fs.renameSync(unfinished, path);
    used += growth;
    return [204];
  }

  return (request, response) => {
    /** @type {Buffer[]} */
    const pieces = [];
    let size = 0;
    /** @type {(status: number, reason?: string) => void} */
    const answer = (status, reason) => {
      request.off("data", receive).off("end", finish).resume();
      arriving -= size;
      size = pieces.length = 0;
      if (!response.headersSent) response.writeHead(status, { "content-type": "text/plain" }).end(reason);
    };
    const refuseSize = () => answer(413, `a profile may take ${maxPostBytes} bytes`);
    const receive = (/** @type {Buffer} */ piece) => {
      pieces.push(piece);
      size += piece.length;
      arriving += piece.length;
      if (size > maxPostBytes) refuseSize();
      else if (arriving > POSTS_IN_MEMORY * maxPostBytes) answer(503, "too many profiles are arriving");
    };
    const finish = () => {
      try {
        answer(...store(Buffer.concat(pieces)));
      } catch (error) {
        console.error(`cannot store a profile in ${folder}: ${/** @type {Error} */ (error).message}`);
        answer(500, "the profile cannot be stored");
      }
    };
    if (request.method !== "POST") return answer(405, "post a profile here");
    if (Number(request.headers["content-length"]) > maxPostBytes) return refuseSize();
    request
      .on("data", receive)
      .on("end", finish)
      .on("error", () => answer(400))
      .resume();
  };
}

if (process.argv[1]?.endsWith("receiver.mjs") && fs.realpathSync(process.argv[1]) === import.meta.filename) {
  const [folder, port = "8787", address = "127.0.0.1"] = process.argv.slice(2);
  if (!folder) {
    console.error("usage: node receiver.mjs FOLDER [PORT [ADDRESS]]");
    process.exit(2);
  }
  const server = createServer(receiver({ folder })).listen(Number(port), address, () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`Storing what is posted to http://${address}:${port}/ in ${folder}`);
  });
}
