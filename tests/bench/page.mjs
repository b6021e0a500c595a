// Prints, for each round and each page given, the milliseconds until it is drawn and those of a search's slowest key.

import { usePage } from "../report/readers/browser.mjs";

await usePage(async ({ page, open }) => {
  const drawn = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))));
  const rounds = [];
  for (let round = 0; round < 5; round++) {
    rounds.push([]);
    for (const file of process.argv.slice(2)) {
      await open(file);
      const times = { open: await drawn(), key: 0 };
      await page.focus("#search");
      for (const key of "type12 *d1?") {
        await page.waitForTimeout(300);
        const start = await page.evaluate(() => performance.now());
        await page.keyboard.type(key);
        times.key = Math.max(times.key, (await drawn()) - start);
      }
      rounds.at(-1).push(times);
    }
  }
  console.log(JSON.stringify(rounds));
});
