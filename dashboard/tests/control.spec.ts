import { expect, test } from "./harness";

test("approves, edits and denies in the inbox", async ({ page, muster, world, open }) => {
  await open("inbox");
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  for (const id of ["plain", "edited", "denied"]) await muster.run("Refund an order", { id });
  await expect(page.getByRole("link", { name: "Inbox" })).toContainText("3");
  const card = (id: string) => page.getByRole("form", { name: `of ${id}` });
  await card("plain").getByRole("button", { name: "Approve" }).click();
  await expect.poll(() => world.bodies("refund")).toHaveLength(1);
  await expect(card("plain")).toBeHidden();
  await card("edited").getByRole("button", { name: "Approve" }).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  await card("edited").getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("Arguments").fill('{"order": "A-1042", "usd": "a lot"}');
  await page.getByRole("button", { name: "Approve with changes" }).click();
  await expect(page.getByRole("alert")).toContainText("usd");
  await page.getByLabel("Arguments").fill('{"order": "A-1042", "usd": 60}');
  await page.getByRole("button", { name: "Approve with changes" }).click();

  await card("denied").getByRole("button", { name: "Deny" }).click();
  await page.getByLabel("Reason").fill("It was refunded in May");
  await page.keyboard.press("Enter");
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  expect((await muster.api("goals/denied?wait=true")).output).toContain("It was refunded in May");
  await expect.poll(() => world.bodies("refund")).toEqual([120, 60].map((usd) => ({ order: "A-1042", usd })));
});

test("shows and sends long integers whole, and reveals hidden characters", async ({ page, muster, open }) => {
  const goal = await muster.run('{"order": "A\u202e1", "usd": 9007199254740993}', { tool: "refund" });
  await open(`goals/${goal.id}`);
  await expect(page.getByRole("form")).toContainText(/"A\\u202e1",\s+"usd": 9007199254740993/);
  await page.getByRole("button", { name: "Edit" }).click();
  const sending = page.waitForRequest("**/requests/r1");
  await page.getByRole("button", { name: "Approve with changes" }).click();
  expect((await sending).postData()).toContain('"usd":9007199254740993');
});

test("answers a form on a phone", async ({ page, muster, open }) => {
  const goal = await muster.run("Book a flight");
  await page.setViewportSize({ width: 360, height: 740 });
  await open("inbox");
  await page.getByLabel("Name on the booking").fill("Sales team");
  await page.getByLabel("Seats").fill("2");
  for (const choice of ["business", "No", "bag", "lounge"]) await page.getByLabel(choice, { exact: true }).check();
  expect(
    await page.evaluate(() =>
      [...document.querySelectorAll("html, main")].map((box) => box.scrollWidth - box.clientWidth),
    ),
  ).toEqual([0, 0]);
  await page.getByRole("button", { name: "Send answer" }).click();
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  const { output } = await muster.api(`goals/${goal.id}?wait=true`);
  const answer = { name: "Sales team", seats: 2, cabin: "business", flexible: false, extras: ["bag", "lounge"] };
  expect(JSON.parse(output?.replace("Heard: ", "") ?? "")).toEqual(answer);
});

test("settles an unknown outcome with its result, or by a retry", async ({ page, muster, world, open }) => {
  await open(`goals/${(await muster.run("Ship an order")).id}`);
  await page.getByLabel("Real result").fill("Parcel 77 left at noon");
  await page.getByRole("button", { name: "Record result" }).click();
  await expect(page.getByRole("region", { name: "Answer" })).toContainText("Parcel 77 left at noon");
  expect(world.calls.splice(0)).toHaveLength(1);

  await open(`goals/${(await muster.run("Ship another")).id}`);
  await page.getByRole("button", { name: "Run it again" }).click();
  await expect(page.getByRole("region", { name: "Answer" })).toContainText('"ok":true');
  expect(world.calls).toHaveLength(2);
});

test("raises a limit", async ({ page, muster, open }) => {
  await open(`goals/${(await muster.run("Find trains", { limits: { turns: 1 } })).id}`);
  await expect(page.getByText("Turn limit", { exact: true })).toBeVisible();
  await page.getByRole("button", { name: "Raise limits" }).click();
  await page.getByLabel("Turns").fill("10");
  await page.getByRole("button", { name: "Save and continue" }).click();
  await expect(page.getByRole("region", { name: "Answer" })).toContainText("Two options fit.");
  await expect(page.getByRole("group", { name: "Budget" })).toContainText("3 of 10");
});

test("shows a backlog that nobody serves, and cancels its goal", async ({ page, muster, open }) => {
  await muster.run("Write a poem");
  await muster.api("goals", { input: "Pay for March", agent: "payroll" });
  await open("fleet");
  await expect(page.getByText("No worker serves the pool payments")).toBeVisible();
  await expect(page.getByRole("region", { name: "Workers" })).toContainText("256 slots");
  await expect(page.getByRole("region", { name: "Throughput" })).toContainText("1 ended");
  await page.getByRole("link", { name: "1 running" }).click();
  await page.getByRole("link", { name: "Pay for March" }).click();
  await expect(page.getByRole("region", { name: "Overview" })).toContainText("muster worker --pool payments");
  await page.getByRole("button", { name: "Cancel goal" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Cancel goal" }).click();
  await expect(page.getByRole("status", { name: "Status" })).toHaveText("Cancelled");
  await expect(page.getByRole("treeitem").getByRole("img", { name: "cancelled" })).toHaveCount(2);
});

test("forks from a call with another result", async ({ page, muster, world, open }) => {
  await muster.run("Refund an order", { id: "first" });
  await open("goals/first");
  await page.getByRole("treeitem").filter({ hasText: "refund" }).last().click();
  await page.getByRole("button", { name: "Fork" }).click();
  await page.getByLabel("Result, in place").fill("The card has expired");
  await page.getByRole("button", { name: "Start the fork" }).click();
  await expect(page.getByRole("region", { name: "Answer" })).toContainText("The card has expired");
  await page.getByRole("link", { name: "A fork of first" }).click();
  await expect(page.getByRole("status", { name: "Status" })).toHaveText("Waiting");
  expect(world.bodies("refund")).toEqual([]);
});
