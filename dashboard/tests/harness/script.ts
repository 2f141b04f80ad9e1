export interface Message {
  role: string;
  content?: string | null;
  tool_call_id?: string;
  tool_calls?: { id: string }[];
}

/** With `rest`, the model waits for the test before `text`, and again before `rest`. */
export interface Reply {
  text?: string;
  rest?: string;
  calls?: [name: string, arguments: object][];
}

const FORM = {
  type: "object",
  properties: {
    name: { type: "string", title: "Name on the booking" },
    seats: { type: "integer", minimum: 1, maximum: 9 },
    cabin: { enum: ["economy", "business"] },
    flexible: { type: "boolean", description: "A flexible ticket can be changed for free" },
    extras: { type: "array", items: { enum: ["bag", "meal", "lounge"] } },
    remark: { type: "string" },
  },
  required: ["name", "seats", "cabin", "flexible"],
};

const PLAN = [
  { id: "flights", agent: "researcher", task: "Find flights to Oslo on 3 May" },
  { id: "hotels", agent: "researcher", task: "Find hotels near the harbour" },
  { id: "venues", agent: "researcher", task: "Find a room for twelve" },
  { id: "itinerary", agent: "writer", task: "Write the itinerary", after: ["flights", "hotels", "venues"] },
];

const ITINERARY = `The offsite fits the budget, at **$11,280** for twelve.

| What | Choice | Cost |
| --- | --- | --- |
| Flights | Direct, 3 to 6 May | $4,440 |
| Hotel | By the harbour | $5,760 |
| Venue | A loft, two days | $1,080 |

- The hotel holds the rooms until Friday.
- The deposit for last year's venue is refunded.`;

/** The model. The first word of its task picks what it does. */
export function script(messages: Message[]): Reply {
  const task = messages.find((message) => message.role === "user")?.content ?? "";
  const turn = messages.filter((message) => message.role === "assistant").length;
  const last = messages.at(-1)?.content ?? "";
  const refund: Reply = { calls: [["refund", { order: "A-1042", usd: 120 }]] };
  const search: Reply = { calls: [["search", { query: task }]] };
  const turns: Record<string, Reply[]> = {
    Plan: [
      { text: "I will look for flights, hotels and a venue at once.", calls: [["delegate", { tasks: PLAN }]] },
      { text: "Last year's deposit is still out, so I will have it refunded.", ...refund },
      { text: ITINERARY },
    ],
    Find: [
      search,
      {
        calls: [
          ["search", { query: "prices" }],
          ["search", { query: "reviews" }],
        ],
      },
      { text: "Two options fit." },
    ],
    Write: [{ text: ITINERARY }],
    Stream: [{ text: "Første del, ", rest: "and the rest." }],
    Refund: [refund],
    Book: [{ calls: [["ask_user", { question: "Who is flying, and how?", schema: FORM }]] }],
    Ship: [{ calls: [["ship", { order: "A-1042" }]] }],
    Repeat: [
      {
        calls: [
          ["echo", { text: task }],
          ["refund", { order: task, usd: 1 }],
          ["ask_user", { question: task }],
        ],
      },
      { text: task },
    ],
  };
  return turns[task.split(/\s/)[0] ?? ""]?.[turn] ?? { text: `Heard: ${last}` };
}
