//! Makes a failing plan as short as it can be. A random search needs this, since it finds a deep
//! plan without having tried the shorter ones.

use crate::{Fault, Plan};

/// A plan that still `fails`, and from which no single fault can be taken without making it pass.
pub fn shrink(plan: &Plan, mut fails: impl FnMut(&Plan) -> bool) -> Plan {
    let mut plan = plan.clone();
    while let Some(shorter) = (0..plan.depth())
        .flat_map(|index| without(&plan, index))
        .find(|shorter| fails(shorter))
    {
        plan = shorter;
    }
    plan
}

/// Without a fault there is often one retry fewer, so later occurrences are also tried one earlier.
fn without(plan: &Plan, index: usize) -> Vec<Plan> {
    let plain = plan.without(index);
    let Some(removed) = plan.faults().nth(index) else {
        return vec![plain];
    };
    let renumber = |same_operation_only: bool| -> Plan {
        let earlier = |(at, fault): (usize, &Fault)| {
            let mut fault = fault.clone();
            if at >= index
                && fault.at.occurrence > 1
                && (!same_operation_only || fault.at.same_operation(&removed.at))
            {
                fault.at.occurrence -= 1;
            }
            fault
        };
        plain.faults().enumerate().map(earlier).collect()
    };
    let mut plans = vec![plain.clone(), renumber(true), renumber(false)];
    plans.dedup();
    plans
}
