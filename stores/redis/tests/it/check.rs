use idempotency::Store;
use idempotency::store::Severity::{self, Danger, Unknown, Warning};

use crate::support::*;

async fn findings(url: &str) -> Vec<(&'static str, Severity)> {
    let findings = connect(url).await.check().await.unwrap();
    findings.iter().map(|finding| (finding.check, finding.severity)).collect()
}

async fn reports_each_unsafe_setting(kind: &str) {
    let server = Server::start(kind);
    assert_eq!(findings(&server.url()).await, []);
    for (setting, bad, good, finding) in [
        ("maxmemory-policy", "volatile-lru", "noeviction", ("eviction", Danger)),
        ("appendfsync", "everysec", "always", ("fsync", Warning)),
        ("no-appendfsync-on-rewrite", "yes", "no", ("fsync", Warning)),
        ("appendonly", "no", "yes", ("persistence", Warning)),
    ] {
        server.order(&format!("CONFIG SET {setting} {bad}"));
        assert_eq!(findings(&server.url()).await, [finding], "{setting}");
        server.order(&format!("CONFIG SET {setting} {good}"));
    }
}

mod on_redis {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Redis: run tests/run"]
    async fn each_unsafe_setting_is_reported() {
        reports_each_unsafe_setting("redis").await;
    }

    #[tokio::test]
    #[ignore = "needs Redis: run tests/run"]
    async fn what_the_server_hides_is_unknown_and_what_it_lets_slip_is_reported() {
        let server = Server::start("redis");
        server.order("CONFIG SET maxmemory-policy volatile-lru");
        let fsync = ("fsync", Unknown);

        server.order("ACL SETUSER default -config");
        assert_eq!(findings(&server.url()).await, [("eviction", Danger), fsync, fsync]);
        server.order("ACL SETUSER default -info");
        let all = [("eviction", Unknown), ("persistence", Unknown), fsync, fsync];
        assert_eq!(findings(&server.url()).await, all);
    }
}

mod on_valkey {
    #[tokio::test]
    #[ignore = "needs Valkey: run tests/run"]
    async fn each_unsafe_setting_is_reported() {
        super::reports_each_unsafe_setting("valkey").await;
    }
}
