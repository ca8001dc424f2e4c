//! Runs the suite on the memory store, and shows that it catches stores that are wrong.

mod flawed_store;
mod mistakes;

mod in_memory {
    idempotency_conformance::suite!(idempotency::MemoryStore::new());
}

/// As on a real server, the tests here all share one store.
mod in_shared_memory {
    use std::sync::LazyLock;

    use idempotency::MemoryStore;

    static STORE: LazyLock<MemoryStore> = LazyLock::new(MemoryStore::new);

    idempotency_conformance::suite!(
        #[cfg(test)]
        async {
            STORE.clone()
        }
    );
}
