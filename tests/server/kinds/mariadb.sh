# MariaDB, set up like MySQL. Its URL says `mysql:` too, which every driver understands.
load mysql

fetch() { from_debian mariadb-server; }

create() {
    configure
    printf '%s\n' "basedir = $root/usr" 'innodb_log_file_size = 32M' >>"$dir/my.cnf"
    prepare mariadb-install-db --defaults-file="$dir/my.cnf" --basedir="$root/usr" --skip-test-db
}

launch() { serve mariadbd; }
