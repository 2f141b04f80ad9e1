import { useState } from "preact/hooks";
import type { Bucket } from "../api/types";

const moment = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
const when = (time?: string) => time && moment.format(new Date(time));

interface Props {
  title: string;
  buckets: Bucket[];
  total: Bucket;
  /** Stacked from the bottom up. */
  series: { name: string; tone: string; of: (bucket: Bucket) => number }[];
  format: (amount: number) => string;
  aside: (bucket: Bucket) => string;
}

/** Bars over time. The figures above them are the whole period's, or those of the bar under the pointer. */
export function Chart({ title, buckets, total, series, format, aside }: Props) {
  const [pointed, point] = useState(-1);
  const sum = (bucket: Bucket) => series.reduce((all, { of }) => all + of(bucket), 0);
  const peak = Math.max(0, ...buckets.map(sum));
  const shown = buckets[pointed] ?? total;
  return (
    <section class="card chart" aria-label={title}>
      <div class="bar">
        <h2 class="grow">{title}</h2>
        <span class="muted">{shown !== total && `From ${when(shown.since)}`}</span>
      </div>
      <p>
        <b class="figure">{format(sum(shown))}</b> <span class="muted">{aside(shown)}</span>
      </p>
      <small>{peak ? format(peak) : "None in this period"}</small>
      <div
        class="columns"
        role="img"
        aria-label={`${title} over time: at most ${format(peak)} in one bar`}
        onPointerLeave={() => point(-1)}
      >
        {buckets.map((bucket, index) => (
          <div onPointerEnter={() => point(index)}>
            {series.map(
              ({ tone, of }) =>
                of(bucket) > 0 && <span class={tone} style={{ height: `${(100 * of(bucket)) / peak}%` }} />,
            )}
          </div>
        ))}
      </div>
      <div class="bar">
        <small class="grow">{when(buckets[0]?.since)}</small>
        <small>Now</small>
      </div>
      <div class="legend">
        {series.map(({ name, tone }) => (
          <span>
            <i class={tone} /> {name}
          </span>
        ))}
      </div>
    </section>
  );
}
