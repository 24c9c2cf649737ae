# Source this to run PostgreSQL on a socket of its own until `stop_postgres`. It sets SCBLOCK_TEST_DATABASE.
postgres_bin=$(dirname "$(ls /usr/lib/postgresql/*/bin/initdb | tail -1)")
postgres_state=$(mktemp -d)

as_postgres=()
if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root
    chown nobody "$postgres_state"
    as_postgres=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
pg_ctl_here() { (cd / && "${as_postgres[@]}" "$postgres_bin/pg_ctl" -s -D "$postgres_state/data" "$@"); }
pg_ctl_here init -o "--username=scblock --auth=trust --encoding=UTF8 --no-locale"
pg_ctl_here start -l "$postgres_state/log" -o "-k $postgres_state -c listen_addresses=''"

stop_postgres() { pg_ctl_here stop -m immediate && rm -rf "$postgres_state"; }
export SCBLOCK_TEST_DATABASE="postgresql://scblock@/postgres?host=$postgres_state"
