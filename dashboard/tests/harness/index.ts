import { test as base, expect } from "@playwright/test";
import { Muster, TOKEN } from "./muster";
import { World } from "./world";

export { expect, TOKEN };

interface Fixtures {
  world: World;
  muster: Muster;
  /** Signs in, and goes to a place such as `goals/ID/plan`. */
  open: (place: string) => Promise<void>;
}

/** Each test has a Muster of its own, and fails on a script error, a breach of the CSP or a stray request. */
export const test = base.extend<Fixtures>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  world: async ({}, use) => {
    const world = new World();
    await world.start();
    await use(world);
    world.stop();
    expect(world.faults).toEqual([]);
  },
  muster: async ({ world }, use, info) => {
    const muster = new Muster(world.url);
    try {
      await muster.start();
      await use(muster);
    } finally {
      await muster.stop();
      if (info.status !== "passed") await info.attach("muster's log", { body: muster.log });
    }
  },
  open: async ({ page, muster }, use) => {
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && errors.push(message.text()));
    await use(async (place) => {
      if (!page.url().startsWith(muster.url)) {
        await page.goto(`${muster.url}/#token=${TOKEN}`);
        await expect(page.getByRole("heading", { name: "Goals", exact: true })).toBeVisible();
      }
      await page.goto(`${muster.url}/#/${place}`);
    });
    await page.close();
    expect(errors).toEqual([]);
  },
});
