import type { Inbox } from "../api/types";
import { ago, count, date } from "../lib/format";
import { focusKeys, useGet, useKeys, useNow, useTitle } from "../lib/hooks";
import { goalLink, route, search } from "../lib/route";
import { useStore } from "../lib/store";
import { Pager } from "../ui/Pager";
import { Empty, Pending, Problem } from "../ui/States";
import { RequestCard } from "./RequestCard";

export function InboxView() {
  const { cursor } = useStore(route).query;
  const { data, error } = useGet<Inbox>(`requests${search({ cursor })}`, 2000);
  const now = useNow(10_000);
  useTitle(data?.total ? `Inbox (${data.total})` : "Inbox");
  useKeys(focusKeys(".request"));
  return (
    <div class="page narrow">
      <div class="bar">
        <h1 class="grow">Inbox</h1>
        {!!data?.total && <span class="muted">{count(data.total, "open request")}</span>}
      </div>
      {data ? <Problem error={error} /> : <Pending error={error} />}
      {data?.total === 0 && (
        <div class="card">
          <Empty icon="inbox" title="Nothing needs you">
            <p>Approvals, questions and unknown outcomes of all goals arrive here.</p>
          </Empty>
        </div>
      )}
      {data?.requests.map((request) => (
        <RequestCard key={`${request.goal.id}/${request.id}`} goal={request.goal.id} request={request}>
          <div class="bar">
            <a class="cut" href={goalLink(request.goal.id, "trace", { step: request.task })}>
              {request.goal.title || request.goal.id}
            </a>
            <span class="muted fixed" title={date(request.asked_at)}>
              {ago(request.asked_at, now)}
            </span>
          </div>
        </RequestCard>
      ))}
      <Pager next={data?.next ?? null} />
    </div>
  );
}
