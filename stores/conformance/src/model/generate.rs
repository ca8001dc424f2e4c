//! Random calls, weighted so that a short sequence reaches the deep states.

use fastrand::Rng;
use idempotency::OnAbandoned;

use super::reference::{Call, Model, Name, Phase, Ruling, Span};

/// Claims are made by the owners below this, and imports by the rest.
const CLAIMANTS: Name = 3;
pub(super) const NAMES: Name = 5;

/// A call to make next. `seen` lists the counts of writes at which the record was read.
pub(super) fn call(rng: &mut Rng, model: &Model, seen: &[u32]) -> Call {
    let holder = model.row.and_then(|row| row.owner).filter(|&owner| owner < CLAIMANTS);
    let anyone = rng.u8(..CLAIMANTS);
    let owner = holder.filter(|_| rng.u8(..4) > 0).unwrap_or(anyone);
    let request = model.row.map_or(0, |row| row.request) ^ Name::from(rng.u8(..8) == 0);
    let result = rng.bool().then(|| rng.u8(..NAMES));
    let (lease, retention) = (span(rng, 3), span(rng, 6));
    let is_completed = model.row.is_some_and(|row| matches!(row.phase, Phase::Completed(_)));

    let ruling = match rng.u8(..20) {
        // Nothing else leads out of a completed record.
        0..6 if is_completed => Ruling::Forget,
        0..8 => {
            let doubt = if rng.u8(..4) == 0 { OnAbandoned::Refuse } else { OnAbandoned::Retry };
            return Call::Claim { owner: anyone, request, lease, retention, doubt };
        }
        8..10 => return Call::Renew { owner, lease },
        10..12 => return Call::Release { owner },
        12..14 => return Call::Abandon { owner },
        14 => return Call::Complete { owner, result },
        15 => return Call::Put { owner: rng.u8(CLAIMANTS..NAMES), request, retention, result },
        16 => return Call::Purge,
        17 => Ruling::Release,
        18 => Ruling::Complete(result),
        _ => Ruling::Forget,
    };
    let stale = usize::from(rng.u8(..4) == 0);
    match seen.iter().rev().nth(stale) {
        Some(&seen) => Call::Settle { seen, ruling },
        None => Call::Purge,
    }
}

/// Brief, one time in `odds`.
fn span(rng: &mut Rng, odds: u8) -> Span {
    if rng.u8(..odds) == 0 { Span::Brief } else { Span::Long }
}
