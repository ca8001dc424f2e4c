use super::*;

fn hosts(url: &Url) -> Vec<(&str, u16)> {
    url.hosts.iter().map(|(host, port)| (host.as_str(), *port)).collect()
}

#[test]
fn a_server_url_gives_login_host_and_database() {
    let url = Url::parse("redis://app:p%2Fa+ss:w@rd@cache:7000/3?prefix=shop%3A").unwrap();
    assert_eq!((url.topology, url.tls, url.database), (Topology::Server, false, 3));
    assert_eq!(hosts(&url), [("cache", 7000)]);
    assert_eq!(url.login.username.as_deref(), Some("app"));
    assert_eq!(url.login.password.as_deref(), Some("p/a+ss:w@rd"));
    assert_eq!(url.prefix.as_deref(), Some("shop:"));
}

#[test]
fn a_cluster_url_takes_several_hosts() {
    let url = Url::parse("rediss+cluster://a:1, [::1]:2,[::1],b").unwrap();
    assert_eq!((url.topology, url.tls), (Topology::Cluster, true));
    assert_eq!(hosts(&url), [("a", 1), ("::1", 2), ("::1", 6379), ("b", 6379)]);
}

#[test]
fn a_sentinel_url_keeps_the_two_logins_apart() {
    let url = Url::parse("redis+sentinel://:data@a,b:2/main/5?sentinel_password=a+b").unwrap();
    assert_eq!(hosts(&url), [("a", 26379), ("b", 2)]);
    assert_eq!((url.master_name.as_str(), url.database), ("main", 5));
    assert_eq!(url.login.password.as_deref(), Some("data"));
    assert_eq!(url.sentinel_login.password.as_deref(), Some("a+b"));
}

#[test]
fn a_line_end_a_final_slash_and_the_schemes_case_do_not_matter() {
    let url = Url::parse(" REDIS://cache/2/\r\n").unwrap();
    assert_eq!((hosts(&url), url.database), (vec![("cache", 6379)], 2));
}

#[test]
fn a_bad_url_names_its_fault_and_not_its_password() {
    for (url, fault) in [
        ("cache:6379", "must start with"),
        ("http://:hunter2@cache", "must start with"),
        ("redis://:hunter2@", "host is missing"),
        ("redis://:hunter2@::1", "brackets"),
        ("redis://:hunter2", "port"),
        ("redis://:hunter2@a,b", "several hosts"),
        ("redis://:hunter2@cache/zero", "database"),
        ("redis://hunter2:1/2@cache", "percent-encode"),
        ("redis://hunter2:1?prefix=@cache", "percent-encode"),
        ("redis://:hunter2#@cache", "percent-encode"),
        ("redis://:hunter2%ff@cache", "UTF-8"),
        ("redis://cache?password=hunter2", "only parameters"),
        ("redis://cache?hunter2", "no `=`"),
        ("redis://cache?timeout_ms=0", "above 0"),
        ("redis://cache?ca_file=ca.pem", "rediss"),
        ("redis://cache?sentinel_password=hunter2", "redis+sentinel"),
        ("redis+sentinel://:hunter2@a,b", "master's name"),
    ] {
        let error = Url::parse(url).err().expect(url);
        assert!(error.to_string().contains(fault), "{url}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{url}: {error}");
    }
}

#[test]
#[cfg(not(feature = "tls"))]
fn a_tls_url_names_the_missing_feature() {
    let error = Url::parse("rediss://cache").unwrap().source().unwrap_err();
    assert!(error.to_string().contains("feature `tls`"), "{error}");
}
