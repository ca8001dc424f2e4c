BEGIN
    -- With TRUE a transaction gets its id now, and not at its first write.
    :id := DBMS_TRANSACTION.LOCAL_TRANSACTION_ID(:is_new = 1);
END;
