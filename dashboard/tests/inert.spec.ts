import { expect, test } from "./harness";

// Without the policy, the page's own escaping is all that stands in the way.
for (const bypassCSP of [false, true]) {
  test.describe(bypassCSP ? "without the CSP" : "under the CSP", () => {
    test.use({ bypassCSP });

    test("HTML, script and remote images stay text", async ({ page, muster, world, open }) => {
      const html = `<img src="${world.url}/img" onerror="window.ran=1"><script>window.ran=1</script>`;
      const markdown = `![chart](${world.url}/chart) [click](javascript:window.ran=1)`;
      const goal = await muster.run(`Repeat ${html} ${markdown}\n\n<iframe src="${world.url}/frame"></iframe>`);
      const isInert = async (place: string, within: string) => {
        await open(place);
        await expect(page.locator(within).first()).toContainText("<script>window.ran=1</script>");
        await expect(page.locator("main").locator("img, script, iframe, [href^=javascript]")).toHaveCount(0);
        expect(await page.evaluate(() => "ran" in window)).toBe(false);
      };
      await isInert("inbox", ".request pre");
      await isInert("inbox", ".request .prose");
      await isInert("goals", "tbody a");
      for (const { id, kind } of goal.requests) {
        await muster.api(
          `goals/${goal.id}/requests/${id}?wait=true`,
          kind === "question" ? { value: html } : { approve: false, reason: html },
        );
      }
      await isInert(`goals/${goal.id}/trace`, "[aria-label=Answer]");
      await isInert(`goals/${goal.id}/plan?step=2`, "[aria-label=Output]");
      await isInert(`goals/${goal.id}/conversation`, ".by-model");
      await isInert(`goals/${goal.id}/events`, "[aria-label=Events]");
      expect(world.faults).toEqual([]);
      expect((await fetch(muster.url)).headers.get("content-security-policy")).toContain(
        "default-src 'none'; script-src 'self';",
      );
    });
  });
}
