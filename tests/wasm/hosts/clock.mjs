// Gives the loader a clock that no load on the machine disturbs. Reading it takes 50 ns, and `spend` moves it on.

const step = Number(process.env.CLOCK_STEP);
let ns = 0;
performance.now = () => (Math.floor((ns += 50) / step) * step) / 1e6;
globalThis.spend = (length) => void (ns += length);
