//! The index learns of each job, whatever becomes of the call that wrote it.

mod on_redis {
    use std::time::Duration;

    use idempotency::Store;
    use idempotency::store::port::{JobChange, Wake};
    use idempotency::store::{Queue, Settlement};
    use redis::Commands;

    use crate::support::*;

    #[tokio::test]
    #[ignore = "needs Redis: run tests/run"]
    async fn a_job_becomes_due_although_its_write_is_dropped_or_loses_a_message() {
        let site = Inspected::new("REDIS").await;
        let proxy = Proxy::start(&shared_url("REDIS")).await;
        let writer = connect(proxy.url()).await.with_prefix(&site.prefix);
        assert!(writer.write(&insertion("loads the scripts")).await.unwrap().is_applied());
        // Counting follows no announcement, so only the writer can make a job count.
        let are_due = async |count| {
            eventually("the job is due", async || site.store.backlog().await.unwrap().due == count)
                .await;
        };

        let (hung_up, slow) = (insertion(1), Mishap::DelayReply(Duration::from_millis(300)));
        tokio::select! {
            biased;
            _ = proxy.trap("\r\nput\r\n", slow) => {}
            _ = writer.write(&hung_up) => panic!("the reply is held back"),
        }
        are_due(2).await;

        for (due, word, mishap) in [
            (3, "\r\nput\r\n", Mishap::LoseReply),
            (4, "\r\nput\r\n", Mishap::Stray(Duration::from_millis(300))),
            (5, "publish\r\n", Mishap::LoseRequest),
        ] {
            let mut trap = proxy.trap(word, mishap);
            let _ = writer.write(&insertion(due)).await;
            assert_eq!(trap.try_recv(), Ok(()));
            are_due(due).await;
        }
    }

    async fn parked_by_scope(site: &Inspected) -> Vec<(String, u64)> {
        let backlogs = site.store.backlogs().await.unwrap().into_iter();
        backlogs.map(|(scope, it)| (scope, it.parked)).filter(|it| it.1 > 0).collect()
    }

    #[tokio::test]
    #[ignore = "needs Redis: run tests/run"]
    async fn parked_jobs_go_by_scope_beside_the_list_that_version_0_2_keeps() {
        let mut site = Inspected::new("REDIS").await;
        let mut ids = Vec::new();
        for (key, scope) in ["mail", "mail", "refund"].into_iter().enumerate() {
            let mut claim = claim(key);
            claim.key = idempotency::RecordKey::new(scope, key).unwrap();
            let park = enqueuing(&claim, job()).with_job(JobChange::Put(job(), Wake::Never));
            assert!(site.store.write(&park).await.unwrap().is_applied());
            ids.push(*claim.key.id());
        }
        let by_scope = [("mail".to_owned(), 2), ("refund".to_owned(), 1)];
        assert_eq!(parked_by_scope(&site).await, by_scope);
        assert_eq!(site.store.parked(&["refund"], 1).await.unwrap(), ids[2..]);
        let index = site.index();
        assert_eq!(site.raw.zlexcount(&index, "[n\0", "(n\x01"), Ok(3));

        // As 0.2 leaves the jobs that it parks.
        let () = site.raw.zrembylex(&index, "[s", "(t").unwrap();
        assert_eq!(parked_by_scope(&site).await, [(String::new(), 3)]);
        assert_eq!(site.store.parked(&["refund"], 10).await.unwrap().len(), 3);
        // Counting has restored the twins, and the scan must be able to as well.
        let () = site.raw.zrembylex(&index, "[s", "(t").unwrap();
        purge(&site.store).await;
        assert_eq!(parked_by_scope(&site).await, by_scope);

        // As 0.2 leaves those that it resumes.
        let () = site.raw.zrembylex(&index, "[n", "(o").unwrap();
        assert_eq!(parked_by_scope(&site).await, []);
    }

    #[tokio::test]
    #[ignore = "needs Redis: run tests/run"]
    async fn a_job_does_not_count_as_parked_after_a_write_that_never_told_the_index() {
        let (mut site, claim) = (Inspected::new("REDIS").await, claim(1));
        let park = enqueuing(&claim, job()).with_job(JobChange::Put(job(), Wake::Never));
        assert!(site.store.write(&park).await.unwrap().is_applied());
        assert_eq!(parked_by_scope(&site).await, [("test".to_owned(), 1)]);
        let index = site.index();
        let hints: Vec<Vec<u8>> = site.raw.zrange(&index, 0, -1).unwrap();

        let seen = site.store.get(claim.key.id()).await.unwrap().unwrap();
        assert!(site.store.settle(&seen, &Settlement::Forget).await.unwrap().is_applied());
        for hint in hints {
            let () = site.raw.zadd(&index, hint, 0).unwrap();
        }
        assert_eq!(site.raw.zlexcount(&index, "[n\0", "(n\x01"), Ok(1));
        assert_eq!(parked_by_scope(&site).await, []);
    }
}
