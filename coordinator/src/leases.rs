//! The changes that members make to the roster. Each is a pure function, applied by compare-and-set.

use muster_bus::subjects::PARTITIONS;
use muster_proto::Roster;

/// The member that should hold each partition: an even share for each, moving as few as can be.
pub(crate) fn fair_owners(roster: &Roster) -> Vec<Option<&String>> {
    let members = &roster.members;
    let share = |rank: usize| PARTITIONS / members.len() + usize::from(rank < PARTITIONS % members.len());
    let mut room: Vec<usize> = (0..members.len()).map(share).collect();
    let mut take = |rank: Option<usize>| {
        let rank = rank.or_else(|| room.iter().position(|&room| room > 0)).filter(|&rank| room[rank] > 0)?;
        room[rank] -= 1;
        Some(&members[rank])
    };
    let rank_of = |owner: &String| members.iter().position(|member| member == owner);
    let kept: Vec<_> = roster.leases.iter().map(|lease| take(Some(rank_of(&lease.owner)?))).collect();
    kept.into_iter().map(|owner| owner.or_else(|| take(None))).collect()
}

/// Gives out the partitions that nobody holds.
fn fill_vacancies(roster: &mut Roster) {
    let owners: Vec<_> = fair_owners(roster).into_iter().map(|owner| owner.cloned().unwrap_or_default()).collect();
    for (lease, owner) in roster.leases.iter_mut().zip(owners).filter(|(lease, _)| lease.owner.is_empty()) {
        lease.owner = owner;
    }
}

pub(crate) fn join(roster: &mut Roster, member: &str) {
    if !roster.members.iter().any(|known| known == member) {
        roster.members.push(member.to_owned());
    }
    fill_vacancies(roster);
}

/// The member's log must be fenced. Whoever gets its partitions reads that log.
pub(crate) fn evict(roster: &mut Roster, member: &str) {
    roster.members.retain(|known| known != member);
    for lease in roster.leases.iter_mut().filter(|lease| lease.owner == member) {
        lease.predecessors.push(std::mem::take(&mut lease.owner));
    }
    fill_vacancies(roster);
}

/// The member must have copied all that it committed for `partitions`.
pub(crate) fn release(roster: &mut Roster, member: &str, partitions: &[usize], leaving: bool) {
    for &partition in partitions {
        if roster.leases[partition].owner == member {
            roster.leases[partition].owner.clear();
        }
    }
    if leaving && !roster.leases.iter().any(|lease| lease.owner == member) {
        roster.members.retain(|known| known != member);
    }
    fill_vacancies(roster);
}

/// The member must have copied all that predecessors' logs hold of `partitions`.
pub(crate) fn forget_predecessors(roster: &mut Roster, member: &str, partitions: &[usize]) {
    for &partition in partitions {
        if roster.leases[partition].owner == member {
            roster.leases[partition].predecessors.clear();
        }
    }
}

/// The logs that may hold what is stored nowhere else.
pub(crate) fn logs_in_use(roster: &Roster) -> impl Iterator<Item = &String> {
    roster.members.iter().chain(roster.leases.iter().flat_map(|lease| &lease.predecessors))
}

#[cfg(test)]
mod tests {
    use muster_proto::Lease;

    use super::*;

    fn held(roster: &Roster, member: &str) -> Vec<usize> {
        (0..PARTITIONS).filter(|&partition| roster.leases[partition].owner == member).collect()
    }

    fn rebalance(roster: &mut Roster) -> usize {
        let mut moved = 0;
        for member in roster.members.clone() {
            let fair = fair_owners(roster);
            let surplus: Vec<_> = held(roster, &member).into_iter().filter(|&p| fair[p] != Some(&member)).collect();
            moved += surplus.len();
            release(roster, &member, &surplus, false);
        }
        moved
    }

    #[test]
    fn each_newcomer_gets_an_even_share_in_one_round_and_nothing_else_moves() {
        let mut roster = Roster { leases: vec![Lease::default(); PARTITIONS], ..Roster::default() };
        for count in 1..=70 {
            let member = format!("m{count}");
            join(&mut roster, &member);
            let moved = rebalance(&mut roster);
            assert_eq!(moved, if count == 1 { 0 } else { held(&roster, &member).len() });
            assert_eq!(rebalance(&mut roster), 0);
            for member in &roster.members {
                assert!((PARTITIONS / count..=PARTITIONS.div_ceil(count)).contains(&held(&roster, member).len()));
            }
        }
    }

    #[test]
    fn an_evicted_members_log_stays_in_use_until_every_heir_has_copied_it() {
        let mut roster = Roster { leases: vec![Lease::default(); PARTITIONS], ..Roster::default() };
        ["a", "b", "c"].into_iter().for_each(|member| join(&mut roster, member));
        evict(&mut roster, "a");
        for heir in ["b", "c"] {
            assert!(logs_in_use(&roster).any(|log| log == "a"));
            assert_eq!(held(&roster, heir).len(), PARTITIONS / 2);
            forget_predecessors(&mut roster, heir, &Vec::from_iter(0..PARTITIONS));
        }
        assert_eq!(Vec::from_iter(logs_in_use(&roster)), ["b", "c"]);
    }
}
