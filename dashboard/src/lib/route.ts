import { token } from "../api/client";
import { store } from "./store";

export type Query = Record<string, string | number | undefined>;

/** `?a=1`, without the empty values. */
export function search(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

function read() {
  const offered = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (offered && location.hash.startsWith("#token=")) {
    history.replaceState(null, "", "#/goals");
    token.set(offered);
  }
  const [path = "", query] = location.hash.slice(1).split(/\?(.*)/);
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = store(read());
addEventListener("hashchange", () => route.set(read()));

export function go(link: string) {
  location.hash = link;
}

/** Changes the address's query, and adds nothing to the browser's history. */
export function refine(changes: Query) {
  const { path, query } = route.get();
  history.replaceState(null, "", `#/${path.join("/")}${search({ ...query, ...changes })}`);
  route.set(read());
}

export const goalLink = (id: string, tab = "trace", query: Query = {}) => `#/goals/${id}/${tab}${search(query)}`;
