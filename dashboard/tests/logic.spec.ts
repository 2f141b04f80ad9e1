import { expect, test } from "@playwright/test";
import { Journal } from "../src/goal/journal";
import { scale, type Span } from "../src/goal/timeline";
import { duration, milliseconds } from "../src/lib/format";

test("the time axis keeps order and fills its width, whatever the waits", () => {
  let seed = 7;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  for (let round = 0; round < 200; round++) {
    let at = 0;
    const later = (digits: number) => (at += Math.ceil(10 ** (random() * digits)));
    const busy = Array.from({ length: round % 6 }, (): Span => ({ kind: "work", from: later(8), to: later(4) }));
    const { place, ticks } = scale(busy, 0, later(8));
    const places = [0, ...busy.flatMap(({ from, to }) => [from, to]), at].map(place);
    expect(places).toEqual(places.toSorted((a, b) => a - b));
    expect([places[0], Math.round(places.at(-1) ?? 0)]).toEqual([0, 100]);
    expect(ticks.length).toBeLessThan(8);
  }
});

test("a day's wait leaves most of the axis to the work", () => {
  const day = 86_400_000;
  const { place } = scale(
    [0, day].map((from) => ({ kind: "work", from, to: from + 1000 })),
    0,
    day + 1000,
  );
  expect(place(1000)).toBeGreaterThan(40);
  expect(place(day)).toBeLessThan(60);
});

test("written text is kept only without gaps, and gives way to the journal", () => {
  const journal = new Journal(0);
  const add = (id: number, type: string, more = {}) => journal.add({ id, at: "", type, node: 1, ...more });
  const write = (attempt: number, offset: number, text: string) => {
    journal.write({ node: 1, attempt, offset, text });
    return journal.draftOf(0);
  };
  add(1, "opened", { node: 0, kind: "agent" });
  add(2, "opened", { parent: 0, kind: "turn" });
  expect([write(1, 4, "late"), write(1, 0, "Så "), write(1, 0, "Så "), write(1, 4, "bra")]).toEqual([
    undefined,
    "Så ",
    "Så ",
    "Så bra",
  ]);
  add(3, "attempt_failed");
  expect([journal.draftOf(0), write(2, 0, "Again")]).toEqual([undefined, "Again"]);
  for (const id of [4, 4]) add(id, "decided", { decision: { message: { text: "Again." } } });
  expect(write(2, 0, "Again")).toBeUndefined();
  expect(journal.conversations.get(0)).toMatchObject([{ text: "Again." }]);
});

test("durations are read and written", () => {
  expect(milliseconds("2days 1h 1m 5s 30ms")).toBe(176_465_030);
  expect([999.6, 1500, 59_990, 3_599_900, 90_000_000].map(duration)).toEqual(["1s", "1.5s", "1m", "1h", "1d 1h"]);
});
