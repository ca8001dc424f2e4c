mod on_redis_tls {
    use idempotency_redis::RedisStore;

    use crate::support::*;

    #[tokio::test]
    #[ignore = "needs Redis with TLS: run tests/run"]
    async fn a_server_signed_by_the_named_authority_is_trusted() {
        let authority = std::env::var("IDEMPOTENCY_TEST_CA").expect("IDEMPOTENCY_TEST_CA");
        let url = with(&shared_url("REDIS_TLS"), &format!("ca_file={authority}"));
        let shop = Shop::new(connect(&url).await.with_prefix(unique()));
        shop.charge_up_to(2).await;
        shop.charge_up_to(3).await;
    }

    #[tokio::test]
    #[ignore = "needs Redis with TLS: run tests/run"]
    async fn a_server_that_no_known_authority_signed_is_refused() {
        let server = Server::start("redis-tls");
        let error = RedisStore::connect(&server.url()).await.unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
        assert!(!format!("{error:?}").contains(&server.password()));
    }

    #[tokio::test]
    #[ignore = "needs Redis with TLS: run tests/run"]
    async fn a_server_that_wants_a_client_certificate_gets_the_named_one() {
        let server = Server::start("redis-tls");
        server.reconfigure("tls-auth-clients yes\ntls-ca-cert-file ca.pem");

        let url = with(&server.url(), &format!("ca_file={}", server.path("ca.pem")));
        RedisStore::connect(&url).await.unwrap_err();
        let (certificate, key) = (server.path("server.pem"), server.path("server.key"));
        record(&connect(&format!("{url}&cert_file={certificate}&key_file={key}")).await, 1).await;
    }
}
