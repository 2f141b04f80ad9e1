// How fast a goal of 10,000 steps opens and scrolls: `MUSTER_BIN=../target/release/muster npm run bench`.
import { expect, test } from "./harness";

const STEPS = Number(process.env.STEPS ?? 10_000);
const OPENINGS = 5;
const FRAMES = 300;
const PIXELS_A_FRAME = 120;

const VIEWS = [
  { tab: "trace", first: "[role=treeitem]", scroller: ".rows" },
  { tab: "plan", first: ".box", scroller: ".graph" },
];

const rank = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1]?.toFixed(1);

test(`a goal of ${STEPS} steps`, async ({ page, muster, open }) => {
  const goal = await muster.run([...Array(STEPS).keys()], { agent: "batch" });
  expect(goal.status).toBe("completed");
  await open("goals");
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  /** The CPU time of the page's main thread, which other load on the machine hardly changes. */
  const cpuMs = async () => {
    const { metrics } = await devtools.send("Performance.getMetrics");
    return 1000 * (metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN);
  };
  for (const { tab, first, scroller } of VIEWS) {
    const openings = [];
    for (let time = 0; time < OPENINGS; time++) {
      await page.goto("about:blank");
      await page.goto(`${muster.url}/#/goals/${goal.id}/${tab}`, { waitUntil: "commit" });
      // From the start of the navigation to the frame after the one that first shows steps.
      const opened = await page.evaluate(async (first) => {
        while (!document.querySelector(first)) await new Promise(requestAnimationFrame);
        await new Promise(requestAnimationFrame);
        return performance.now();
      }, first);
      openings.push(opened);
    }
    const cpuToOpen = await cpuMs();
    const waited = await page.evaluate(() =>
      performance
        .getEntriesByType("resource")
        .filter(({ name }) => /goals\/[^/]+(\/tasks)?$/.test(name))
        .slice(0, 2)
        .map(({ duration }) => Math.round(duration)),
    );
    const frames = await page.locator(scroller).evaluate(
      async (box, { count, pixels }) => {
        const times = [await new Promise<number>(requestAnimationFrame)];
        while (times.length <= count) {
          box.scrollTop += pixels;
          times.push(await new Promise<number>(requestAnimationFrame));
        }
        return times.slice(1).map((time, index) => time - (times[index] ?? 0));
      },
      { count: FRAMES, pixels: PIXELS_A_FRAME },
    );
    const cpuAFrame = ((await cpuMs()) - cpuToOpen) / FRAMES;
    console.log(`${tab}: the last opening waited ${waited.join(" ms for the goal and ")} ms for its tasks`);
    console.log(
      `${tab}: the page used ${cpuToOpen.toFixed(0)} ms of CPU to open, and ${cpuAFrame.toFixed(1)} ms a frame`,
    );
    console.log(`${tab}: opens in ${rank(openings, 0.5)} ms (median; each: ${openings.map(Math.round).join(", ")})`);
    console.log(
      `${tab}: a frame of scrolling takes ${rank(frames, 0.5)} ms (median), ${rank(frames, 0.95)} ms (p95), ${rank(frames, 1)} ms (worst)`,
    );
  }
});
