# Source this to run OpenSearch on loopback until `stop_opensearch`. It sets SCBLOCK_TEST_ENGINE.
prefix=${OPENSEARCH_PREFIX:-${TMPDIR:-/tmp}/scblock-opensearch}
[ -d "$prefix/libexec/opensearch" ] || micromamba create -y -q -p "$prefix" -c conda-forge opensearch=3.5.0
home=$prefix/libexec/opensearch
state=$(mktemp -d)
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')

mkdir -p "$home/plugins" "$home/logs"
cp -rL "$home/config" "$state/config"
cat >"$state/config/opensearch.yml" <<YAML
network.host: 127.0.0.1
http.port: $port
discovery.type: single-node
cluster.routing.allocation.disk.threshold_enabled: false
path.data: $state/data
path.logs: $state/logs
YAML

as_user=()
if [ "$(id -u)" = 0 ]; then # OpenSearch refuses to run as root
    chown -R nobody "$state" "$home/logs"
    as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
OPENSEARCH_JAVA_HOME=$prefix/lib/jvm OPENSEARCH_PATH_CONF=$state/config OPENSEARCH_JAVA_OPTS="-Xms512m -Xmx512m" \
    "${as_user[@]}" "$home/bin/opensearch" >"$state/output" 2>&1 &
server=$!
stop_opensearch() { kill $server; wait $server || true; rm -rf "$state"; }

if ! curl -fs --noproxy '*' -o /dev/null --retry 90 --retry-delay 2 --retry-all-errors \
    "http://127.0.0.1:$port/_cluster/health?wait_for_status=yellow"; then
    cat "$state/output"
    exit 1
fi
export SCBLOCK_TEST_ENGINE=opensearch+http://127.0.0.1:$port
