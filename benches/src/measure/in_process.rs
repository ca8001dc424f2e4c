//! Rounds for sides that answer in microseconds, where a clock read for each send would show.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::{Load, Mode, Sample, Side, runtime, single_thread};
use crate::contender::{Contender, Deliveries};

impl Side {
    /// Rounds of 20,000 sends, built beforehand. A fresh round starts with an empty store.
    pub fn in_process<C: Contender>(load: Load, make: impl Fn() -> C + 'static) -> Self {
        let runtime = if load.callers == 1 { single_thread() } else { runtime() };
        let mut stored = None;
        Self::new(21, move |effort| {
            let sends = effort.pick(20_000, 2_000) / load.callers * load.callers;
            runtime.block_on(async {
                if load.mode == Mode::Fresh {
                    return time(&Arc::new(make()), load, Deliveries::fresh(), sends).await;
                }
                let (contender, first) = match &stored {
                    Some(stored) => stored,
                    None => {
                        let (contender, first) = (Arc::new(make()), Deliveries::fresh());
                        time(&contender, load, first, sends).await?;
                        stored.insert((contender, first))
                    }
                };
                time(contender, load, first.again(sends), sends).await
            })
        })
    }
}

async fn time<C: Contender>(
    contender: &Arc<C>,
    load: Load,
    deliveries: Deliveries,
    sends: u64,
) -> Result<Sample> {
    let each = sends / load.callers;
    let callers = Vec::from_iter((0..load.callers).map(|caller| {
        let charges = Vec::from_iter((0..each).map(|n| deliveries.charge(caller * each + n)));
        let contender = Arc::clone(contender);
        async move {
            for charge in charges {
                deliveries.deliver(&*contender, charge).await?;
            }
            anyhow::Ok(())
        }
    }));

    let started = Instant::now();
    let outcomes = try_join_all(callers.into_iter().map(tokio::spawn)).await?;
    let sample = Sample::new(started.elapsed(), sends);

    outcomes.into_iter().collect::<Result<()>>()?;
    deliveries.check_recorded(&**contender, sends).await?;
    Ok(sample)
}
