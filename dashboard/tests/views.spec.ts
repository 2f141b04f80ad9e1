import AxeBuilder from "@axe-core/playwright";
import { expect, test } from "./harness";

/** A folder for a picture of each view. */
const pictures = process.env.SCREENSHOTS;

test("no view has a serious accessibility finding, in light or dark", async ({ page, muster, world, open }) => {
  test.slow();
  const look = async (name: string, sign: string) => {
    await expect(page.getByText(sign).first()).toBeVisible();
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      if (pictures) await page.screenshot({ path: `${pictures}/${name}-${colorScheme}.png` });
      // The themes differ only in colour.
      const axe = new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ["violations"] });
      const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      const findings = serious.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
      );
      expect.soft(findings, `${name}, ${colorScheme}`).toEqual([]);
    }
  };
  const visit = (place: string, name: string, sign: string) => open(place).then(() => look(name, sign));

  await page.goto(muster.url);
  await look("sign-in", "Sign in to Muster");
  await page.goto("about:blank");
  await visit("goals", "no-goals", "No goals yet");
  await visit("inbox", "no-requests", "Nothing needs you");
  await visit("goals/nothing", "no-such-goal", "This goal is not here");

  world.paceMs = pictures ? 500 : 0;
  await Promise.all([
    muster.run("Plan a three-day offsite in Oslo for twelve, under $12,000", {
      id: "offsite",
      limits: { cost_usd: 0.5, tokens: 100_000, turns: 40, time: "5m" },
    }),
    muster.run("Book the flights for the sales team"),
    muster.run("Ship order A-1042 by express"),
    muster.run("Write the release notes for March", { agent: "writer" }),
    muster.run("Find a cheaper supplier of packaging", { id: "stopped", limits: { turns: 1 } }),
    muster.api("goals", { input: "Pay the March salaries", agent: "payroll" }),
  ]);
  await visit("goals/offsite/trace", "waiting", "wants to call");
  await visit("inbox", "inbox", "Who is flying");
  await page.setViewportSize({ width: 390, height: 844 });
  await look("phone-inbox", "Who is flying");
  await visit("goals/offsite/trace", "phone-goal", "Critical path");
  await page.setViewportSize({ width: 1440, height: 860 });
  await muster.api("goals/offsite/requests/r1?wait=true", { approve: true });
  await look("trace", "The offsite fits");
  await visit("goals/offsite/plan?step=4", "plan", "Decisions");
  await visit("goals/offsite/conversation", "conversation", "The run completed");
  await visit("goals/offsite/events", "events", "accepted");
  await visit("goals/stopped", "stopped", "Turn limit");
  await page.getByRole("button", { name: "Raise limits" }).click();
  await look("limits", "Save and continue");
  await visit("fleet", "fleet", "No worker serves");
  await visit("goals", "goals", "release notes");
  await page.keyboard.press("n");
  await look("new-goal", "What should be done?");
  await page.keyboard.press("Escape");
  await page.keyboard.press("?");
  await look("shortcuts", "Use single-key shortcuts");
  await page.keyboard.press("Escape");
  await muster.kill("SIGKILL");
  await visit("fleet", "offline", "This could not be loaded");
});
