# Valkey, set up like Redis.
load redis

fetch() { from_conda_forge valkey-server; }

launch() { spawn 'Ready to accept connections' valkey-server "$dir/redis.conf"; }
