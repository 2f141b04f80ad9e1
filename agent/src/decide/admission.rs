//! An attempt that counts towards a limit of the whole cluster is scheduled only once the driver has taken its share.

use super::{Effect, Stepper};
use crate::Quota;
use crate::state::{NodeId, Wait};

impl Stepper<'_> {
    /// If not, the node is looked at again when the driver has answered.
    pub(super) fn is_admitted(&mut self, id: NodeId, needs: Vec<Quota>) -> bool {
        let held = self.admitted.take_if(|(node, _)| *node == id).map(|(_, held)| held).unwrap_or_default();
        if needs.iter().all(|need| held.iter().any(|quota| quota.covers(need))) {
            return true;
        }
        if !matches!(self.goal.waits.get(&id), Some(Wait::Quotas(_))) {
            self.goal.waits.insert(id, Wait::Quotas(needs.clone()));
            self.step.effects.push(Effect::Admit { node: id, quotas: needs });
        }
        false
    }

    pub(super) fn take_admission(&mut self, id: NodeId, quotas: Vec<Quota>) {
        if matches!(self.goal.waits.get(&id), Some(Wait::Quotas(asked)) if *asked == quotas) {
            self.goal.waits.remove(&id);
            self.goal.agenda.push_back(id);
            self.admitted = Some((id, quotas));
        }
    }
}
