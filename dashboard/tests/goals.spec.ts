import { readFileSync } from "node:fs";
import { expect, test, TOKEN } from "./harness";

test("signs in by link or form, keeps the deep link, and signs out", async ({ page, muster, open }) => {
  const goal = await muster.run("Find trains");
  await open("goals");
  expect(page.url()).not.toContain(TOKEN);
  await page.goBack();
  expect(page.url()).not.toContain(TOKEN);
  await open(`goals/${goal.id}/plan?step=2`);
  await page.getByRole("button", { name: "Sign out" }).click();
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(TOKEN);
  await page.reload();
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("did not accept");
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("button", { pressed: true })).toContainText("search");
  await expect(page.getByRole("region", { name: "Input" })).toContainText('"query": "Find trains"');
});

test("submits with a file, streams the answer, and takes a message", async ({ page, world, open }) => {
  await open("goals");
  await page.getByRole("button", { name: "New goal" }).click();
  await page.getByLabel("What should be done?").fill("Stream a summary");
  await page
    .getByLabel("Attach files")
    .setInputFiles({ name: "mars & april.csv", mimeType: "text/csv", buffer: Buffer.from("a,b\n1,2\n") });
  await page.getByText("Limits and constraints").click();
  await page.getByLabel("Time, such as").fill("soon");
  await page.getByRole("button", { name: "Start goal" }).click();
  await expect(page.getByRole("alert")).toContainText("must be a duration");
  await page.getByLabel("Time, such as").fill("2h");
  await page.getByRole("button", { name: "Start goal" }).click();

  const [log, status] = [page.getByRole("log"), page.getByRole("status", { name: "Status" })];
  const writeOn = async () => {
    await expect.poll(() => world.paused.length).toBe(1);
    world.paused.pop()?.();
  };
  await expect(log).toContainText("Stream a summary");
  await writeOn();
  await expect(log).toContainText("Første del,");
  await expect(status).toHaveText("Running");
  await writeOn();
  await expect(status).toHaveText("Completed");
  await expect(log.getByText("Første del")).toHaveText(["Første del, and the rest."]);
  await expect(page.getByRole("group", { name: "Budget" })).toContainText("of 2h");

  const saving = page.waitForEvent("download");
  await page.getByRole("button", { name: "mars & april.csv" }).click();
  expect(readFileSync(await (await saving).path(), "utf8")).toBe("a,b\n1,2\n");

  await page.getByLabel("Message").fill("Shorter, please");
  await page.keyboard.press("Control+Enter");
  await expect(log).toContainText("Heard: Shorter, please");
  await expect(page.getByText("Run 2")).toBeVisible();
});

test("searches and filters the list, and keeps both in the address", async ({ page, muster, open }) => {
  await Promise.all([
    muster.run("Find trains"),
    muster.run("Write a poem", { agent: "writer" }),
    muster.run("Refund an order"),
  ]);
  await open("goals");
  const titles = page.getByRole("table").getByRole("link");
  await expect(titles).toHaveCount(3);
  await expect(page.getByRole("row", { name: "Write a poem" })).toContainText(/\$0\.00\d\d/);
  await page.getByLabel("Search goals").fill("TRAINS");
  await expect(titles).toHaveText(["Find trains"]);
  await page.getByRole("button", { name: "Waiting" }).click();
  await page.getByRole("link", { name: "Clear the filters" }).click();
  await page.getByRole("button", { name: "Waiting" }).click();
  await expect(titles).toHaveText(["Refund an order"]);
  await page.getByRole("button", { name: "All" }).click();
  await page.getByLabel("Agent").selectOption("writer");
  await page.getByLabel("Started").selectOption("Last hour");
  await page.reload();
  await expect(titles).toHaveText(["Write a poem"]);
  await page.getByLabel("Started").selectOption("Between…");
  await page.getByLabel("Until").fill("2020-01-01T00:00");
  await expect(page.getByText("No goal matches")).toBeVisible();
});

test("shows a plan's trace, graph and steps, by keyboard", async ({ page, muster, world, open }) => {
  const goal = await muster.run("Plan an offsite");
  await open("goals");
  await expect(page.getByRole("link", { name: "Plan an offsite" })).toBeVisible();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("link", { name: "Open trace" })).toHaveAttribute(
    "href",
    `${world.url}/traces/${goal.trace_id}`,
  );
  const [rows, step] = [page.getByRole("treeitem"), page.getByRole("region", { name: "Step" })];
  await page.keyboard.press("j");
  await expect(step).toContainText("coordinator");
  await page.keyboard.press("j");
  await expect(step).toContainText("90 out");
  await step.getByText("the request to the model").click();
  await expect(step.getByRole("region", { name: "Prompt" })).toContainText("Plan an offsite");
  await page.getByRole("tree").press("Home");
  await expect(step).toContainText("Read its conversation");
  await page.keyboard.press("ArrowLeft");
  await expect(rows).toHaveCount(1);
  await page.keyboard.press("ArrowRight");

  await page.getByRole("button", { name: "Problems" }).click();
  await expect(rows).toHaveText([/coordinator/, /delegate/, /hotels/, /search.*×2/]);
  await rows.last().click();
  await expect(step).toContainText(/Attempt 1.*502.*Attempt 2/);
  await page.getByRole("button", { name: "Critical path" }).click();
  await expect(rows.filter({ hasText: "researcher" })).toHaveCount(1);
  await expect(rows.filter({ hasText: /itinerary|refund/ })).toHaveCount(2);

  await page.keyboard.press("2");
  const plan = page.getByRole("group", { name: "Plan" });
  await expect(plan.locator(".edges path")).toHaveCount(3);
  await plan.getByRole("button", { name: "itinerary" }).click();
  await step.getByRole("link", { name: "Read its conversation" }).click();
  await expect(page.getByRole("log").getByRole("cell", { name: "$4,440" })).toBeVisible();
  await page.keyboard.press("Escape");
  await expect(step).toBeHidden();
  await page.keyboard.press("n");
  await expect(page.getByLabel("What should be done?")).toBeFocused();
  await page.keyboard.type("fig");
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("log")).toContainText("Heard: fig");
});

test("draws only the steps in view of a long goal", async ({ page, muster, open }) => {
  const goal = await muster.run([...Array(300).keys()], { agent: "batch" });
  await open(`goals/${goal.id}/trace?step=250`);
  await expect(page.getByRole("treeitem", { selected: true })).toBeInViewport();
  expect(await page.getByRole("treeitem").count()).toBeLessThan(60);
  await page.getByRole("tree").press("End");
  await expect(page.getByRole("region", { name: "Output" })).toContainText("item 299");
  await page.keyboard.press("2");
  await expect(page.getByRole("group", { name: "Plan" }).getByRole("button", { pressed: true })).toBeInViewport();
  expect(await page.locator(".box").count()).toBeLessThan(150);
});

test("replaces a stream that has died without closing", async ({ page, muster, open }) => {
  const goal = await muster.run("Refund an order");
  await page.clock.install();
  // The first stream opens, and then brings nothing.
  await page.addInitScript(() => {
    const real = fetch;
    window.fetch = async (path, init) => {
      if (!String(path).includes("/events")) return real(path, init);
      window.fetch = real;
      return new Response(new ReadableStream());
    };
  });
  await open(`goals/${goal.id}/events`);
  await expect(page.getByText("0 events", { exact: true })).toBeVisible();
  await expect(async () => {
    await page.clock.fastForward(15_000);
    expect(await page.getByRole("listitem").count()).toBe(goal.last_event);
  }).toPass({ intervals: [200], timeout: 30_000 });
});

test("loses and doubles no event when the coordinator is killed", async ({ page, muster, open }) => {
  const goal = await muster.run("Refund an order");
  await open(`goals/${goal.id}/events`);
  const ids = page.getByRole("list", { name: "Events" }).locator(".number");
  await expect(ids).toHaveCount(goal.last_event);
  await muster.kill("SIGKILL");
  await expect(page.getByText("Reconnecting…")).toBeVisible();

  // The stream is held back until the goal has ended, so that there are events to miss.
  await page.route("**/events?*", (route) => route.abort());
  await muster.start();
  const ended = await muster.api(`goals/${goal.id}/requests/r1?wait=true`, { approve: true });
  const resumed = page.waitForRequest("**/events?*");
  await page.unrouteAll();
  expect((await resumed).headers()["last-event-id"]).toBe(String(goal.last_event));
  await expect(ids).toHaveText(Array.from({ length: ended.last_event }, (_, index) => String(index + 1)));
  await expect(page.getByRole("status", { name: "Status" })).toHaveText("Completed");
  await expect(page.getByText("Reconnecting…")).toBeHidden();
});
