//! A short round of the fault harness on each store, and one that its checker must fail.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// Runs the harness, and gives its report and whether it passed.
fn harness(arguments: &str) -> (String, bool) {
    // A round keeps several processes busy, and two rounds would only slow each other down.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let output = Command::new(env!("CARGO_BIN_EXE_faults")).args(arguments.split(' ')).output();
    let output = output.unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (report, output.status.success())
}

macro_rules! rounds {
    ($module:ident, $store:literal, $caught:literal $(, $needs:literal)?) => {
        mod $module {
            #[test]
            $(#[ignore = $needs])?
            fn the_guarantee_holds_under_faults() {
                let (report, has_passed) =
                    super::harness(concat!("--commands 300 --faults 8 --store ", $store));
                assert!(has_passed, "{report}");
            }

            #[test]
            $(#[ignore = $needs])?
            fn the_checker_catches_a_store_without_fencing() {
                // A pause must catch a worker between its claim and its commit, which is a matter
                // of timing.
                let is_caught = (1..=12).any(|seed| {
                    let options = "--unfenced --only pause --commands 300 --faults 4";
                    let (report, has_passed) =
                        super::harness(&format!("--store {} --seed {seed} {options}", $store));
                    assert!(has_passed || report.contains($caught), "{report}");
                    !has_passed
                });
                assert!(is_caught);
            }
        }
    };
}

rounds!(sqlite, "sqlite", "more than one effect");
rounds!(on_postgres, "postgres", "more than one effect", "needs PostgreSQL: run tests/run");
rounds!(on_mysql, "mysql", "more than one effect", "needs MySQL: run tests/run");
rounds!(on_mariadb, "mariadb", "more than one effect", "needs MariaDB: run tests/run");
rounds!(on_redis, "redis", "not in doubt", "needs Redis: run tests/run");
