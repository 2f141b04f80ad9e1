import { go, route, search } from "../lib/route";

/** Pages are in the address, so the browser's Back gives the one before. */
export function Pager({ next }: { next: string | null }) {
  const { path, query } = route.get();
  const turn = (cursor?: string) => () => go(`#/${path.join("/")}${search({ ...query, cursor })}`);
  if (!next && !query.cursor) return null;
  return (
    <nav class="bar end" aria-label="Pages">
      {query.cursor && <button onClick={turn()}>First page</button>}
      {next && <button onClick={turn(next)}>Next page</button>}
    </nav>
  );
}
